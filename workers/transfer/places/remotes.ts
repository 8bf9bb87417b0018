import { dirname } from 'node:path';
import { unescape } from 'node:querystring';
import { z } from 'zod';
import { messageOf, SetupError } from '../../../src/base/errors.js';
import { isJsonObject } from '../../../src/base/json.js';
import { isS3Address, parseS3Address } from '../../../src/base/net/s3-address.js';
import { readTextFile } from '../../../src/base/text-file.js';
import { parsed, parseHttpUrl } from '../../../src/settings/kinds.js';
import { isAnonymous } from '../../../src/task/owner.js';
import { type Environment, expand, UnsetVariable } from '../../wrap/address.js';
import { mistakeAt, parseJsonText } from '../../wrap/json-text.js';
import { isHubAddress, isWebAddress } from '../address.js';
import { HEADERS } from '../arguments.js';
import { checkInstalled, configure, type RcloneRemote } from '../backends/rclone/program.js';
import { failure } from '../failures.js';
import type { TransferSettings } from '../settings.js';

/** A place that the operator has named, with its credentials. */
export interface Remote extends z.infer<typeof FILLED> {
  name: string;
  /** An http, https, s3:// or hf:// address, or `rclone://NAME/`. It ends with `/`. */
  url: string;
  write: boolean;
}

interface Entry {
  name: string;
  write: boolean;
  owners?: string[];
  rclone: boolean;
  /** The error, if this process lacks one of its variables, as a front end may. */
  remote: Remote | SetupError;
}

/** One letter would be a Windows drive. */
const NAME = /^[A-Za-z\d][\w.-]{1,63}$/;
const SECTION = /^[\p{L}\p{N}_.+@][\p{L}\p{N}_.+@ -]*$/u;
const S3_KEYS = ['endpoint', 'region', 'accessKeyId', 'secretAccessKey', 'requesterPays'] as const;

const text = z.string('expected a string').trim();
const flag = z.boolean('write true or false, without quotes');

/** An entry as it is written. No message of these schemas quotes a value, which may be a secret. */
const WRITTEN = z.strictObject({
  url: text.optional(),
  rclone: z
    .union(
      [text, z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]))],
      "write the name of a section of rclone's configuration, or an object of its keys",
    )
    .optional(),
  path: text.optional(),
  headers: z.record(z.string(), text).optional(),
  endpoint: text.optional(),
  region: text.optional(),
  accessKeyId: text.optional(),
  secretAccessKey: text.optional(),
  requesterPays: flag.optional(),
  token: text.optional(),
  write: flag.default(false),
  owners: z.array(text.min(1), 'expected a list of names').optional(),
});

const word = text.regex(/^[!-~]+$/, 'must be printable ASCII, with no space, and not empty');

/** A pasted no-break space would be sent as it is, and the server would only say 401. */
const headerValue = text.regex(/^[\t -~]*$/, 'must be one line of printable ASCII; type it again');

/** An entry whose variables have been filled in. */
const FILLED = z
  .object({
    url: parsed(text, parseRoot).optional(),
    rclone: z.union([z.string(), z.record(z.string(), z.coerce.string())]).optional(),
    path: text.optional(),
    headers: z.record(z.string(), headerValue).pipe(HEADERS).optional(),
    endpoint: parsed(text, parsePlainUrl).optional(),
    region: text.regex(/^[\w-]+$/, 'write a region such as eu-west-1').optional(),
    accessKeyId: word.optional(),
    secretAccessKey: text.min(1, 'it is empty').optional(),
    requesterPays: flag.optional(),
    token: word.optional(),
  })
  .superRefine((remote, ctx) => {
    const refuse = (key: string, message: string): void =>
      ctx.addIssue({ code: 'custom', path: [key], message });
    const { url = '', rclone } = remote;
    if (!url === (rclone === undefined)) refuse('url', 'give either "url" or "rclone"');
    if (url && remote.path !== undefined) refuse('path', 'only an rclone remote takes it');
    if (typeof rclone === 'string' && !SECTION.test(rclone))
      refuse('rclone', 'write only the name of the section, and the folder in "path"');
    if (typeof rclone === 'object' && !rclone.type) refuse('rclone', 'give "type", such as "sftp"');
    if (JSON.stringify([rclone, remote.path]).match(/(?<!\\)\\u0000/))
      refuse('rclone', 'a value has a null character');
    const s3 = isS3Address(url);
    if (!isWebAddress(url) && remote.headers)
      refuse('headers', 'only an http or https remote takes them');
    if (!isHubAddress(url) && remote.token) refuse('token', 'only an hf:// remote takes it');
    for (const key of S3_KEYS) if (!s3 && remote[key]) refuse(key, 'only an s3:// remote takes it');
    if (remote.accessKeyId && !remote.secretAccessKey)
      refuse('accessKeyId', 'give "secretAccessKey" too');
    if (remote.secretAccessKey && !remote.accessKeyId)
      refuse('secretAccessKey', 'give "accessKeyId" too');
  });

function parsePlainUrl(url: string): string {
  if (URL.parse(url)?.password) throw new RangeError('it may not hold credentials');
  return parseHttpUrl(url);
}

function parseRoot(url: string): string {
  if (isHubAddress(url)) return url.replace(/[^/]$/, '$&/');
  if (isS3Address(url)) {
    const { bucket, key } = parseS3Address(url);
    return `s3://${bucket}/${key}`.replace(/\/?$/, '/');
  }
  try {
    return `${parsePlainUrl(url)}/`;
  } catch {
    throw new RangeError(
      'write an http, https, s3:// or hf:// address, with no credentials or query',
    );
  }
}

/** Throws a `SetupError` that names the line at fault. */
export function parseRemotes(source: string, path: string, env: Environment): Entry[] {
  const wrongAt = (keys: string[], problem: string): SetupError =>
    mistakeAt(path, source, keys, problem);

  function checked<T>(schema: z.ZodType<T>, name: string, value: unknown): T {
    const { data, error } = schema.safeParse(value);
    if (!error) return data;
    // A mistyped key is the cause of the missing one.
    const stray = error.issues.find((issue) => issue.code === 'unrecognized_keys');
    const known = Object.keys(WRITTEN.shape).join(', ');
    if (stray) throw wrongAt([name, stray.keys[0]!], `a remote takes only ${known}`);
    const issue = error.issues[0]!;
    throw wrongAt([name, ...issue.path.map(String)], issue.message);
  }

  function entryOf([name, given]: [string, unknown]): Entry {
    if (!NAME.test(name))
      throw wrongAt([name], 'a name is 2 to 64 letters, digits, "_", "-" or "."');
    const { write, owners, ...written } = checked(WRITTEN, name, given);
    let unset: SetupError | undefined;
    const fill = (value: unknown, keys: string[]): unknown => {
      if (typeof value === 'boolean' || typeof value === 'number') return value;
      if (typeof value !== 'string') {
        const fields = Object.entries(value as object);
        return Object.fromEntries(fields.map(([key, each]) => [key, fill(each, [...keys, key])]));
      }
      if (value.includes('\uFFFD'))
        throw wrongAt(keys, 'a character in it cannot be read; save the file as UTF-8');
      try {
        return expand(value, env, dirname(path));
      } catch (error) {
        if (!(error instanceof UnsetVariable)) throw error;
        return (unset ??= wrongAt(keys, error.message));
      }
    };
    const filled = fill(written, [name]);
    return {
      name,
      write,
      owners,
      rclone: written.rclone !== undefined,
      remote: unset ?? { name, url: `rclone://${name}/`, ...checked(FILLED, name, filled), write },
    };
  }

  let root: unknown;
  try {
    root = parseJsonText(source);
  } catch (error) {
    throw new SetupError(`Correct ${path}: ${messageOf(error)}.`);
  }
  if (isJsonObject(root)) return Object.entries(root).map(entryOf);
  throw new SetupError(`Correct ${path}, line 1: write an object, as { "NAME": { "url": … } }.`);
}

const loaded = new WeakMap<TransferSettings, Entry[]>();

/** Reads the file on the first call for these settings. Throws a `SetupError` if it is wrong. */
export function loadRemotes(settings: TransferSettings): Entry[] {
  const { remotes: path } = settings;
  if (path && !loaded.has(settings)) {
    // oxlint-disable-next-line node/no-process-env -- The file names its variables; none is a setting.
    loaded.set(settings, parseRemotes(readTextFile(path, '--remotes'), path, process.env));
  }
  return loaded.get(settings) ?? [];
}

/** For a worker's start: throws a `SetupError` if a variable of a remote is not set. */
export function requireRemoteVariables(settings: TransferSettings): void {
  for (const { remote } of loadRemotes(settings)) if (remote instanceof SetupError) throw remote;
}

/** For a worker's start and for `doctor`: throws a `SetupError` if rclone cannot serve a remote that needs it. */
export async function requireRclone(settings: TransferSettings): Promise<void> {
  const needing = loadRemotes(settings).filter(({ rclone }) => rclone);
  if (needing.length > 0) await checkInstalled();
  for (const { remote } of needing)
    if (!(remote instanceof SetupError)) await configure(remote as RcloneRemote);
}

function usableBy(owner: string, settings: TransferSettings): Entry[] {
  if (isAnonymous(owner)) return [];
  return loadRemotes(settings).filter(({ owners }) => owners?.includes(owner) ?? true);
}

/** A sentence for a tool's description, or nothing if this owner has no remote. */
export function describeRemotes(owner: string, settings: TransferSettings): string {
  const names = usableBy(owner, settings).map(
    ({ name, write }) => `${name} (${write ? 'read and write' : 'read only'})`,
  );
  if (names.length === 0) return '';
  return `An address may be NAME:path, which needs no credentials, for these remotes: ${names.join(', ')}.`;
}

/**
 * `undefined` unless the address has the form `NAME:path`. `path` is not decoded, so it must be
 * escaped to go into a URL.
 */
export function findRemote(
  address: string,
  owner: string,
  settings: TransferSettings,
): { remote: Remote; path: string } | undefined {
  const [, name = '', path = ''] = /^([^:]*):(?!\/\/)(.*)$/s.exec(address) ?? [];
  if (!NAME.test(name)) return undefined;
  const remote = usableBy(owner, settings).find((entry) => entry.name === name)?.remote;
  if (!remote) {
    throw failure(
      'unknown_remote',
      `There is no remote named ${name}.`,
      describeRemotes(owner, settings) || 'Give a whole URL, such as https://example.com/data.zip.',
    );
  }
  if (mayClimb(path)) {
    throw failure(
      'path_not_allowed',
      `That path could lead out of the remote ${name}.`,
      `Write it as ${name}:folder/file, with no ".", ".." or empty part, and no control character.`,
    );
  }
  if (remote instanceof SetupError) {
    throw failure(
      'remote_not_ready',
      `The worker lacks a variable that the remote ${name} needs.`,
      'Ask the operator to set the variables of the remotes file on every worker.',
    );
  }
  return { remote, path };
}

/** Enough for a server behind two proxies that each decode the path. */
const DECODINGS = 3;

/** Servers differ: some decode twice, take `\` for `/`, drop `;x` or spaces, or fold `．` to `.`. */
function mayClimb(path: string): boolean {
  if (!path.isWellFormed() || path.includes('//')) return true;
  let decoded = path;
  for (let round = 0; round < DECODINGS; round++) decoded = unescape(decoded.normalize('NFKC'));
  return /^[/\\]|\p{Cc}|(^|[/\\])\.\.? *([/\\;?#]|$)/u.test(decoded.normalize('NFKC'));
}
