import { oneLine } from '../../base/log/terminal-text.js';
import type { Connection } from '../../client/connection.js';
import { type Question, questionsIn } from '../../client/questions.js';
import type { Progress } from '../../task/attempt.js';
import { OUTPUT_QUOTE } from '../../task/output.js';
import { diagnosticsIn, type ToolResult } from '../../task/result.js';
import { RUNNING } from '../../task/status-message.js';
import { outcomeOf, OUTPUT_META, PROGRESS_META, type WireTask } from '../../task/wire.js';
import { forShell } from '../paths.js';
import type { ClientFlags } from './client.js';
import type { Prompt } from './prompt.js';
import { StatusLine } from './status-line.js';

const REMEMBERED_OUTPUT = 4096;

/** Shows a task's progress and output, and asks its questions until it ends. It outlasts server restarts. */
export async function follow(
  connection: Connection,
  taskId: string,
  prompt: Prompt,
  { url, json }: ClientFlags,
): Promise<WireTask> {
  const status = new StatusLine();
  const answered = new Set<string>();
  let task!: WireTask;
  let asking: { key: string; withdraw: AbortController } | undefined;
  let advised = false;
  const retrying = connection.with({
    retryFor: Infinity,
    onRetry: () =>
      asking ?? status.show('Cannot reach the server. The task is kept. Reconnecting…'),
  });

  async function ask(question: Question): Promise<void> {
    const { key } = question;
    asking = { key, withdraw: new AbortController() };
    try {
      const answer = await prompt.elicit(question, asking.withdraw.signal);
      if (answer) {
        await retrying.answer(taskId, key, answer);
        answered.add(key);
      }
    } catch (error) {
      console.error(oneLine((error as Error).message));
    }
    asking = undefined;
    show();
  }

  function show(): void {
    const open = questionsIn(task).filter(({ key }) => !answered.has(key));
    // Someone else has answered it, or the task has ended.
    if (!open.some(({ key }) => key === asking?.key)) asking?.withdraw.abort();
    if (outcomeOf(task)) return status.clear();
    if (asking) return;

    const [next] = open;
    if (next && !prompt.exhausted) {
      status.clear();
      return void ask(next);
    }
    if (next && !advised) {
      advised = true;
      const where = url ? ` --url ${forShell(url)}` : '';
      console.error(`Answer with: longhaul tasks answer ${taskId}${where}`);
    }
    // Until its next state comes, the task's message is about a question that has been answered.
    if (next || task.status === 'working')
      status.show(
        task._meta?.[OUTPUT_META]?.inStatus ? RUNNING : task.statusMessage,
        fractionOf(task._meta?.[PROGRESS_META]),
      );
  }

  let printed = '';
  const readNew = retrying.outputReader();
  for await (const next of retrying.follow(taskId)) {
    // Output waits while a person types.
    const output = asking && !outcomeOf(next) ? undefined : await readNew(next);
    if (output?.dropped) status.print(`[${output.dropped} characters of output were dropped]\n`);
    if (output) {
      status.print(output.text);
      printed = (printed + output.text).slice(-REMEMBERED_OUTPUT);
    }
    task = next;
    show();
  }
  if (json || !task.result?.isError) return task;
  return { ...task, result: withoutQuote(task.result, printed) };
}

/** A failed command's message quotes its last lines, for hosts that show no output. */
function withoutQuote(result: ToolResult, printed: string): ToolResult {
  const [quote, lines] =
    new RegExp(`${OUTPUT_QUOTE}(.+)`, 's').exec(diagnosticsIn(result).message) ?? [];
  if (!quote || !printed.includes(lines!)) return result;
  const content = result.content.map((block) =>
    typeof block.text === 'string' ? { ...block, text: block.text.replace(quote, '') } : block,
  );
  return { ...result, content };
}

/** By bytes while some are known to be left, since one file of a set may be most of the work. */
export function fractionOf({ done, total, bytes }: Progress = { done: 0 }): number | undefined {
  if (bytes && bytes.done < bytes.total) return bytes.done / bytes.total;
  return total ? done / total : undefined;
}
