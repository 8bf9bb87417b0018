import { toJson } from '../base/json.js';
import type { Log } from '../base/log/logger.js';
import { formatSize } from '../base/quantity.js';
import { LIMITS } from '../task/limits.js';
import { type Ability, canAsk, type Question, type Reply } from '../task/question.js';
import { askThrough, cannotAsk } from './asking.js';
import type { CallerContext } from './context.js';
import type { Tool } from './define-tool.js';
import { throwIfError, ToolContractError } from './errors.js';

/** Puts questions to the client that is making a call, and gives the replies in their order. */
export type AskClient = (questions: Question[]) => Promise<Reply[]>;

export interface PrepareDeps extends CallerContext {
  askable: Ability[];
  askClient: AskClient;
  log: Log;
  lenient?: boolean;
}

/**
 * Runs a tool's `prepare`. If `askClient` throws, so does this, whatever the tool would have done
 * about it: a 2026 call ends there, to be made again with the answers.
 */
export async function prepare(tool: Tool, input: unknown, deps: PrepareDeps): Promise<unknown> {
  const { owner, scopes, claims, askable, askClient, log } = deps;
  const prepared = await new Promise((resolve, reject) => {
    let round: { question: Question; deliver(reply: Reply): void }[] = [];
    let asked = 0;

    const send = async (): Promise<void> => {
      const sent = round;
      round = [];
      const replies = await askClient(sent.map(({ question }) => question));
      sent.forEach((waiting, index) => waiting.deliver(replies[index]!));
    };
    const put = async (question: Question): Promise<Reply> => {
      if (!canAsk(askable, question)) throw cannotAsk(question);
      if (++asked > LIMITS.questionsPerTask)
        throw new ToolContractError('prepare asked too many questions.');
      if (round.length === 0) setImmediate(() => void send().catch(reject));
      return new Promise((deliver) => round.push({ question, deliver }));
    };
    const context = {
      owner,
      scopes,
      claims,
      log: log.child({ tool: tool.name }),
      // There is no task yet for a question to stay open on.
      ask: askThrough((question, read) => put({ ...question, keepOpen: false }).then(read)),
    };
    Promise.resolve(tool.prepare?.(input, context)).then(resolve, reject);
  });

  const json = toJson(throwIfError(prepared), { whole: !deps.lenient });
  if (Buffer.byteLength(json ?? '') <= LIMITS.memoBytes) return prepared;
  throw new ToolContractError(
    `What prepare returned is over the limit of ${formatSize(LIMITS.memoBytes)}.`,
  );
}
