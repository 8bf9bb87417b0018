import { digest } from '../base/id.js';
import type { JsonObject } from '../base/json.js';

export type QuestionKind = 'form' | 'url' | 'sampling';

/** What a client must have declared to be asked a question. */
export type Ability = QuestionKind | 'sampling_with_tools';

/** Something that a tool asks of its client, in a form that suits every MCP version. */
export interface Question {
  /** Unique within its task. */
  key: string;
  kind: QuestionKind;
  /** The `params` of the elicitation or sampling request. */
  params: JsonObject;
  /** A model may not answer in a person's place. */
  human?: boolean;
  /** A `cancel` does not answer it. */
  keepOpen?: boolean;
}

/** How long a client is not sent a question again that it has dismissed, or is still showing. */
export const ASK_AGAIN_AFTER = 300_000;

/** The client's result for a question, or why it gave none. */
export type Reply = { result: JsonObject } | { refusal: string };

/** A reply as it is stored, tied to the question that it answers. */
export type Answer = Reply & { fingerprint: string };

export function abilityFor({ kind, params }: Question): Ability {
  return kind === 'sampling' && (params.tools ?? params.toolChoice) ? 'sampling_with_tools' : kind;
}

export function canAsk(askable: Ability[], question: Question): boolean {
  return askable.includes(abilityFor(question));
}

/** The name under which a question, and then its answer, is stored. */
export function questionWaitId(key: string): string {
  return digest('question', key);
}

/** Tells a question asked again on replay from another one under the same key. */
export function fingerprint(question: Question): string {
  return digest(question.kind, JSON.stringify(question.params));
}
