import type { JsonObject } from '../base/json.js';
import type { Keyring, Sealed } from '../base/secret/keyring.js';
import type { LogLine } from '../task/attempt.js';
import type { OutputEntry } from '../task/output.js';
import { LOCAL_OWNER } from '../task/owner.js';
import type { Ability, Answer, Question } from '../task/question.js';
import type { ToolResult } from '../task/result.js';

/** Who made a call. A child has its parent's. */
export interface TaskCaller {
  /** Absent from a task that a release of format 1 made. */
  scopes?: readonly string[] | 'all';
  claims?: JsonObject;
  /** What links to the task's files are built on. Absent over stdio. */
  baseUrl?: string;
  /** W3C trace context, such as `traceparent`. */
  trace?: Record<string, string>;
}

export function scopesOf(owner: string, { scopes }: TaskCaller): readonly string[] | 'all' {
  return scopes ?? (owner === LOCAL_OWNER ? 'all' : []);
}

/** What a worker needs to know of the call that made a task. */
export interface TaskInput extends TaskCaller {
  arguments: JsonObject;
  /** What the defaults of the tool's schema gave, so that every attempt gets the same. */
  defaults?: Record<string, unknown[]>;
  /**
   * Absent in tasks of 0.2 and before, and in their children. Those must still finish, so they may
   * pass undeclared arguments and inexact numbers, and store values that JSON keeps only in part.
   */
  strict?: true;
  prepared?: unknown;
  /** The kinds of question that the client said it can be asked. */
  askable: Ability[];
}

/** Everything of a task that is encrypted, by the name that binds it to its place. */
interface Contents {
  input: TaskInput;
  result: ToolResult;
  message: string;
  /** A step's result or a checkpoint; boxed, since it may be `undefined`. `at` is for a retry. */
  memo: { value?: unknown; at?: number };
  log: LogLine;
  output: OutputEntry;
  question: Question;
  answer: Answer;
  /** What a wait other than a question was first stored with. */
  wait: { fingerprint: string; url?: string; schema?: JsonObject };
  callback: { value: unknown };
  caller: TaskCaller;
  hostedTaskId: string;
  progressToken: { session: string; token: string | number };
}

/** Begins each entry of a task's log that is output, and not a message. */
export const OUTPUT_MARK = '>';

/** Encrypts and decrypts the parts of one task. */
export class TaskSeal {
  constructor(
    private readonly keyring: Keyring,
    private readonly taskId: string,
  ) {}

  /** The key that `seal` uses, which scripts note as in use. */
  get keyId(): string {
    return this.keyring.currentId;
  }

  /** The same keys, for another task. */
  of(taskId: string): TaskSeal {
    return new TaskSeal(this.keyring, taskId);
  }

  /** What a callback's URL ends with. It does not show the task's id, which may be a credential. */
  callbackToken(waitId: string): string {
    return this.keyring.seal(`${this.taskId}::${waitId}`, 'callback');
  }

  seal<Part extends keyof Contents>(part: Part, value: Contents[Part], id = ''): Sealed {
    return this.keyring.seal(value, `task ${this.taskId} ${part} ${id}`);
  }

  open<Part extends keyof Contents>(part: Part, sealed: Sealed, id = ''): Contents[Part] {
    return this.keyring.open(sealed, `task ${this.taskId} ${part} ${id}`);
  }

  /** For the optional messages in a record. */
  message(sealed: Sealed | undefined): string | undefined {
    return sealed === undefined ? undefined : this.open('message', sealed);
  }
}

/** Its 96 bytes fill every digit of the base64, so no other spelling decodes to the same. */
const CALLBACK_TOKEN = /^[\da-f]{8}\.[\w-]{128}$/;

/** `undefined` unless this deployment made the token. */
export function openCallbackToken(
  keyring: Keyring,
  token: string,
): { taskId: string; waitId: string } | undefined {
  const text = CALLBACK_TOKEN.test(token) ? keyring.tryOpen<string>(token, 'callback') : undefined;
  const [taskId, waitId] = text?.split('::') ?? [];
  return taskId && waitId ? { taskId, waitId } : undefined;
}
