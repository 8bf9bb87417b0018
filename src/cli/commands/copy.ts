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
  delete?: boolean;
  maxDelete?: string;
  verify?: boolean;
  dryRun?: boolean;
}

/** What the summary shows of a result of `copy_files`. */
const SUMMARY = z.object({
  copied: z.number(),
  replaced: z.number().default(0),
  skipped: z.number(),
  failed: z.number(),
  deleted: z.number().optional(),
  kept: z.number().optional(),
  bytes: z.number(),
  failures: z.array(z.object({ path: z.string(), kind: z.string(), message: z.string() })),
  warnings: z.number().optional(),
  warning: z.string().optional(),
  revision: z.string().optional(),
  report: z.object({ file: z.string(), url: z.string().optional() }),
  diagnostics: z.object({ kind: z.string(), message: z.string() }).optional(),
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
      new Option(
        '--overwrite <when>',
        'which existing files to replace; the default, own, is only those that Longhaul wrote',
      ).choices(['own', 'changed', 'always', 'never']),
    )
    .option('--delete', 'afterwards, delete the copies whose source is gone')
    .option(
      '--max-delete <count>',
      'delete nothing if more files than this would be deleted (default: half of the files)',
    )
    .option('--verify', 'read each existing file and compare it with its source')
    .option('--dry-run', 'only report what would be done');
  addCallFlags(command).action(copy);
}

function copy(from: string | undefined, to: string | undefined, flags: CopyFlags): Promise<void> {
  const { manifest, include, exclude, overwrite, maxDelete, verify, dryRun } = flags;
  if (from === undefined && manifest === undefined)
    throw new CommandError('There is nothing to copy. Name a source, or give --manifest.');
  if (to !== undefined && flags.to !== undefined)
    throw new CommandError('There are two destinations. Leave out --to.');
  if (maxDelete !== undefined && !/^\d+$/.test(maxDelete))
    throw new CommandError('--max-delete takes a number of files, such as 100.');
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
        delete: flags.delete,
        maxDelete: maxDelete && Number(maxDelete),
        verify,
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
  const { failed, failures, diagnostics, warning, revision, report } = data;
  if (result.isError) process.exitCode = 1;
  if (diagnostics?.kind === 'too_many_deletions')
    console.error(
      `${diagnostics.message} Check the source. If they should go, raise --max-delete.`,
    );
  for (const { path, kind, message } of failures)
    console.error(oneLine(`${path}: ${message} (${kind})`));
  if (failed > failures.length) console.error(`The report has ${failed - failures.length} more.`);
  if (failures.some(({ kind }) => kind === 'conflict'))
    console.error(
      'To replace the files that are in the way, and lose them, add --overwrite changed.',
    );

  const lines = [
    (dryRun ? 'Dry run: ' : '') + countsOf(data),
    warning,
    revision && `Revision: ${revision}`,
    `Report: ${report.url ?? report.file}`,
  ];
  for (const line of lines) if (line) console.log(oneLine(line));
}

function countsOf(summary: z.infer<typeof SUMMARY>): string {
  const { copied, replaced, bytes, skipped, deleted, kept, failed, warnings } = summary;
  const counts = [
    `${copied} copied (${formatSize(bytes)}${replaced ? `, ${replaced} replaced` : ''})`,
    `${skipped} skipped`,
    deleted !== undefined && `${deleted} deleted`,
    kept && `${kept} kept`,
    `${failed} failed`,
    warnings && `${warnings} with a warning`,
  ];
  return counts.filter(Boolean).join(', ');
}
