import { setMaxListeners } from 'node:events';
import { InvalidRequest } from '../../../base/errors.js';
import { newId } from '../../../base/id.js';
import { CODES, objectAt, RpcError, type RpcResponse } from '../../../base/net/json-rpc.js';
import type { Session } from '../../../redis/sessions.js';
import { LIMITS } from '../../../task/limits.js';
import type { Question, Reply } from '../../../task/question.js';
import { checkAnswer, type RawAnswer } from '../../../tool/answers.js';
import type { AskClient } from '../../../tool/prepare.js';
import type { FrontEndApi } from '../../tasks/api.js';
import type { Caller } from '../../tasks/caller.js';
import { TaskNotFound } from '../../tasks/snapshot.js';
import type { Exchange } from '../exchange.js';
import { questionRequest } from './messages.js';
import { outboundId, purposeOf, topics } from './outbound-id.js';

/** Applies a client's reply to one of our requests, whichever front end sent that. */
export async function applyReply(
  api: FrontEndApi,
  caller: Caller,
  session: Session,
  response: RpcResponse,
): Promise<void> {
  const purpose = purposeOf(response.id);
  if (!purpose) return;
  const raw: RawAnswer = 'error' in response ? { refusal: response.error.message } : response;
  if (purpose.for === 'prepare') {
    const topic = topics.prepared(session.id, purpose.ticket);
    return api.pubSub.publish(session.owner, topic, raw);
  }

  const { taskId, waitId } = purpose;
  const hosted = objectAt(response, 'result', 'task')?.taskId;
  if (
    purpose.for === 'question' &&
    typeof hosted === 'string' &&
    hosted.length <= LIMITS.keyLength
  ) {
    return api.tasks.recordHostedTask(caller, { taskId, waitId, session: session.id }, hosted);
  }
  try {
    await api.tasks.answer(caller, taskId, [waitId], () => raw);
  } catch (error) {
    if (error instanceof TaskNotFound) return;
    // JSON-RPC has no response to a reply, so the question is sent again instead of an error.
    if (error instanceof InvalidRequest) {
      await api.pubSub.publish(session.owner, topics.rejected(session.id), { taskId, waitId });
    }
    throw error;
  }
}

/** Asks on the stream of the call itself, for `prepare`. */
export function askClientOn(api: FrontEndApi, exchange: Exchange, session: Session): AskClient {
  async function askOne(question: Question, signal: AbortSignal): Promise<Reply> {
    const ticket = newId();
    let settle!: (raw: RawAnswer | undefined) => void;
    const replied = new Promise<RawAnswer | undefined>((resolve) => (settle = resolve));
    const giveUp = (): void => settle(undefined);
    const unsubscribe = await api.pubSub.subscribe(
      session.owner,
      [topics.prepared(session.id, ticket)],
      {
        message: (raw) => settle(raw as RawAnswer),
        gap: giveUp,
      },
    );
    signal.addEventListener('abort', giveUp);
    try {
      const id = outboundId({ for: 'prepare', ticket });
      if (!signal.aborted) await exchange.send(questionRequest(id, question, session));
      const raw = signal.aborted ? undefined : await replied;
      if (raw) return checkAnswer(question, raw);
      throw new RpcError(CODES.internalError, 'The call was broken off before any task was made.');
    } finally {
      signal.removeEventListener('abort', giveUp);
      unsubscribe();
    }
  }

  /** One bad answer ends the call, and then nothing else would end the wait for the others. */
  async function askAll(questions: Question[]): Promise<Reply[]> {
    const round = new AbortController();
    const end = (): void => round.abort();
    setMaxListeners(0, round.signal);
    exchange.signal.addEventListener('abort', end);
    if (exchange.interruption) end();
    try {
      return await Promise.all(questions.map((question) => askOne(question, round.signal)));
    } finally {
      exchange.signal.removeEventListener('abort', end);
      end();
    }
  }

  return (questions) => api.streams.hold(session.owner, () => askAll(questions));
}
