import { questionWaitId } from '../../../src/task/question.js';
import { type Wait, waitIdOf } from '../../../src/task/wait.js';

const question = (key: string, message: string) =>
  ({
    kind: 'question',
    key,
    waitId: questionWaitId(key),
    fingerprint: '',
    question: { key, kind: 'form', params: { message } },
  }) as const;

const keyed = (key: string) => ({ key, waitId: waitIdOf(key), fingerprint: key });

/** The waits that a task of the model may begin. The odd delays keep two alarms from falling together. */
export const WAITS = {
  small: question('small', 'Small?'),
  large: question('large', 'Large? '.repeat(1000)),
  sleep: { ...keyed('sleep'), kind: 'sleep', delay: 5001 },
  callback: { ...keyed('callback'), kind: 'callback', delay: 20_002 },
  map: { ...keyed('map'), kind: 'children', tool: 'any', inputs: [{}, {}, {}], concurrency: 2 },
} satisfies Record<string, Wait>;

export type WaitKey = keyof typeof WAITS;
