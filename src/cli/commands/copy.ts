import { type Command, Option } from 'commander';
import { z } from 'zod';
import { oneLine } from '../../base/log/terminal-text.js';
import { formatSize } from '../../base/quantity.js';
import type { ToolResult } from '../../task/result.js';
import { CommandError } from '../client/client.js';
import { printResult } from '../client/output.js';
import { addCallFlags, type CallFlags, runCall } from './call.js';

interface CopyFlags extends CallFlags {
  manifest?: string;
  to?: string;
  include?: string[];
  exclude?: string[];
  overwrite?: string;
  dryRun?: boolean;
}

/** What the summary shows of a result of `copy_files`. */
const SUMMARY = z.object({
  copied: z.number(),
  replaced: z.number().default(0),
  skipped: z.number(),
  failed: z.number(),
  bytes: z.number(),
  failures: z.array(z.object({ path: z.string(), kind: z.string(), message: z.string() })),
  warnings: z.number().optional(),
  warning: z.string().optional(),
  revision: z.string().optional(),
  report: z.object({ file: z.string(), url: z.string().optional() }),
});

export function addCopyCommand(program: Command): void {
  const repeated = (glob: string, earlier: string[] = []): string[] => [...earlier, glob];
  const command = program
    .command('copy')
    .description('copy a set of files on the workers; Ctrl-C cancels the task')
    .argument('[from]', 'a URL, s3://…, hf://…, REMOTE:path, or a path under the upload root')
    .argument(
      '[to]',
      's3://…, REMOTE:path, or a path under the download root (default: the file store)',
    )
    .option('--manifest <list>', 'the address or file id of a list of the files')
    .option('--to <place>', 'the destination, when a manifest needs no "from"')
    .option('--include <glob>', 'copy only the paths that match; may be repeated', repeated)
    .option('--exclude <glob>', 'leave out the paths that match; may be repeated', repeated)
    .addOption(
      new Option('--overwrite <when>', 'which files to replace (default: own)').choices([
        'own',
        'changed',
        'always',
        'never',
      ]),
    )
    .option('--dry-run', 'only report what would be done');
  addCallFlags(command).action(copy);
}

function copy(from: string | undefined, to: string | undefined, flags: CopyFlags): Promise<void> {
  const { manifest, include, exclude, overwrite, dryRun } = flags;
  if (from === undefined && manifest === undefined)
    throw new CommandError('There is nothing to copy. Name a source, or give --manifest.');
  if (to !== undefined && flags.to !== undefined)
    throw new CommandError('There are two destinations. Leave out --to.');
  return runCall(
    {
      name: 'copy_files',
      argumentsFor: () => ({
        from,
        to: to ?? flags.to,
        manifest,
        include,
        exclude,
        overwrite,
        dryRun,
      }),
      print: (result, json) => (json ? printResult(result, json) : printSummary(result, dryRun)),
    },
    flags,
  );
}

function printSummary(result: ToolResult, dryRun = false): void {
  const { data } = SUMMARY.safeParse(result.structuredContent);
  // The call was refused as a whole.
  if (!data) return printResult(result);
  const {
    copied,
    replaced,
    skipped,
    failed,
    bytes,
    failures,
    warnings,
    warning,
    revision,
    report,
  } = data;
  if (failed > 0) process.exitCode = 1;
  for (const { path, kind, message } of failures)
    console.error(oneLine(`${path}: ${message} (${kind})`));
  if (failed > failures.length) console.error(`The report has ${failed - failures.length} more.`);
  if (failures.some(({ kind }) => kind === 'conflict'))
    console.error(
      'To replace the files that are in the way, and lose them, add --overwrite changed.',
    );

  const counts = `${copied} copied (${formatSize(bytes)}${replaced ? `, ${replaced} replaced` : ''}), ${skipped} skipped, ${failed} failed`;
  const lines = [
    (dryRun ? `Dry run: ${counts}` : counts) + (warnings ? `, ${warnings} with a warning` : ''),
    warning,
    revision && `Revision: ${revision}`,
    `Report: ${report.url ?? report.file}`,
  ];
  for (const line of lines) if (line) console.log(oneLine(line));
}
