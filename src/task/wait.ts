import { digest } from '../base/id.js';
import { canonicalJson, type JsonObject } from '../base/json.js';
import type { Question } from './question.js';
import type { Failure } from './result.js';

export const WAIT_KINDS = ['question', 'sleep', 'callback', 'children'] as const;
export type WaitKind = (typeof WAIT_KINDS)[number];

/** Something that a task waits for. Its result is remembered under its id, as a step's is. */
export type Wait = {
  key: string;
  waitId: string;
  /** Tells a wait that is begun again on replay from another one under the same key. */
  fingerprint: string;
} & WaitTarget;

/** `delay` is in milliseconds from when the wait is first stored, and `due` is a time. */
export type WaitTarget =
  | { kind: 'question'; question: Question }
  | { kind: 'sleep'; delay?: number; due?: number }
  | { kind: 'callback'; delay?: number; schema?: JsonObject }
  | { kind: 'children'; tool: string; inputs: unknown[]; concurrency: number };

/** Why a wait cannot be opened, or cannot go on. */
export type WaitRefusal =
  'past_deadline' | 'too_many' | 'no_http' | 'results_too_large' | 'over_quota';

/** What has become known of a wait. */
export interface WaitUpdate {
  waitId: string;
  /** That of the wait that was first stored under this id. */
  fingerprint?: string;
  /** A callback's. */
  url?: string;
  refused?: WaitRefusal;
  /** Set once it is resolved: its place among the task's waits, by when each was. */
  order?: number;
  /** A question's `Answer`, a callback's `CallbackReply`, or a `ChildResult` for each input. */
  value?: unknown;
}

export type CallbackReply<T = unknown> = { ok: true; value: T } | { ok: false };

export type ChildResult = { ok: true; value: unknown } | { ok: false; error: Failure };

/** Sleeps, callbacks, calls and maps share one set of keys. */
export function waitIdOf(key: string): string {
  return digest('wait', key);
}

/** A child's result holds this, so that a retry of its parent can tell whether it is of the same call. */
export function callDigest(tool: string, args: unknown): string {
  return digest(tool, canonicalJson(args));
}
