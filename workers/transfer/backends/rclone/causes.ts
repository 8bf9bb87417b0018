// What rclone's errors mean. It has no codes for them, only text, and that can quote a secret.
import type { ErrorKind } from '../../../../src/task/error-kinds.js';
import { failure, TransientError } from '../../failures.js';

const ADD_KEY =
  'Ask the operator to get the host\'s keys with "ssh-keyscan -p PORT HOST", check their fingerprints with its owner, and add them to the remote\'s known_hosts_file (by default ~/.ssh/known_hosts).';
const CREDENTIALS = "Ask the operator to check the remote's credentials.";

/** The first that matches: the kind, what is said of the remote, and for a final error the next step. */
const CAUSES: [text: RegExp, kind: ErrorKind, message: string, nextStep?: string][] = [
  [
    /knownhosts: key (mismatch|is revoked)/,
    'bad_host_key',
    'was refused, because its SSH host key has changed',
    `Someone may be posing as the host. ${ADD_KEY}`,
  ],
  [
    /knownhosts: |known_hosts_file|no authorities for hostname/,
    'bad_host_key',
    'was refused, because its SSH host key is not known',
    ADD_KEY,
  ],
  [
    /private key|ssh-agent/,
    'unauthorized',
    'has no password, and no private key that can be read',
    CREDENTIALS,
  ],
  [
    // SSH's message 51 is a failed login.
    /unable to authenticate|message type 51 |too many authentication|login incorrect|\b(401|530) [a-z]|AuthenticationFailed|invalid_grant/i,
    'unauthorized',
    'refused the user name, password or key',
    CREDENTIALS,
  ],
  [
    /x509: /,
    'bad_certificate',
    'has a certificate that was not accepted',
    'For a private authority, the operator sets SSL_CERT_FILE.',
  ],
  [/no such host/, 'unknown_host', 'has a host that was not found'],
  [/dial tcp/, 'unreachable', 'could not be reached'],
  [/\b429 [a-z]|rate ?limit/i, 'rate_limited', 'asks for fewer requests'],
  [
    /permission denied|read-only file system|\b403 [a-z]|AccessDenied/i,
    'forbidden',
    'does not allow that',
    "Ask the operator to check the account's rights.",
  ],
  [/no space left|quota exceeded/i, 'disk_full', 'has no room', 'Ask its operator for more space.'],
  [
    /(object|directory) not found|\b404 [a-z]/i,
    'not_found',
    'has no such file',
    'Check the address.',
  ],
  [
    /is a directory|not a regular file/,
    'path_not_allowed',
    'has a folder at that path',
    'Name a file, or use copy_files.',
  ],
  [
    /not a directory|is a file not a/,
    'path_not_allowed',
    'has a file where that path needs a folder',
    'Choose another path.',
  ],
];

/** `path` is the file that was asked about, whose name must not be taken for a cause. */
export function causeOf(text: string, remote: string, secrets: string[], path = ''): Error {
  const bare = text
    .replace(/"(\\.|[^"\\])*"/g, '…')
    .replaceAll(path ? `/${path}` : '\0', '/…')
    .replace(/\S*\/\S*/g, (word) => (word === 'i/o' ? word : '…'));
  const [, kind, message, nextStep] = CAUSES.find(([form]) => form.test(bare)) ?? [];
  if (kind) {
    const sentence = `The remote "${remote}" ${message}.`;
    return nextStep
      ? failure(kind, sentence, nextStep)
      : new TransientError(kind, sentence, 0, `${remote}:`);
  }
  const words = secrets
    .flatMap((secret) => secret.split(/[\s/",]+/))
    .filter(Boolean)
    .toSorted((a, b) => b.length - a.length)
    .reduce((rest, secret) => rest.replaceAll(secret, '…'), bare.trim().split('\n')[0]!);
  return new TransientError(
    'server_error',
    `rclone failed on the remote "${remote}" (${words.slice(-200)}).`,
  );
}
