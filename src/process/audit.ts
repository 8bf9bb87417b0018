import type { Log } from '../base/log/logger.js';
import { describeCounts, type ErrorLabel } from '../task/error-label.js';
import type { Telemetry } from '../task/telemetry.js';

const AUDITED = {
  created: 'Task created',
  answered: 'Task answered',
  cancelled: 'Task cancelled',
  retried: 'Task retried',
  ended: 'Task ended',
  inspected: 'Task inspected',
  paused: 'Pool paused',
  resumed: 'Pool resumed',
  scheduled: 'Schedule changed',
} as const;

/** One line for each thing done to a task, a pool or a schedule: who and what, never the arguments or the result. */
export function keepAuditLog(telemetry: Telemetry, log: Log): void {
  for (const audit of Object.keys(AUDITED) as (keyof typeof AUDITED)[]) {
    telemetry.on(audit, (fields: object) => {
      const counts = (fields as { error?: ErrorLabel }).error?.counts;
      log.info(
        { audit, ...fields, ...(counts && { failures: describeCounts(counts) }) },
        AUDITED[audit],
      );
    });
  }
  telemetry.on('cleanupFailed', (task) => log.error(task, 'The cleanup has been given up'));
}
