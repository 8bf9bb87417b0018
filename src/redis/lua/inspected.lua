-- Has the audit log say that a command has read a task's failure.
-- include unreported
report_later('inspected', args.line)
