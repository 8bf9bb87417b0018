// What a wrapped server, or a program that a tool runs, gets of this process's environment.
import { resolve } from 'node:path';

/** Variables that describe the user, the machine and its network. Any other may be a secret. */
const MACHINE =
  /^(HOME|LOGNAME|PATH|SHELL|TERM|USER|(https?|all|no)_proxy|NODE_USE_(ENV_PROXY|SYSTEM_CA)|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+|(WAYLAND_)?DISPLAY)$/i;
const CERTIFICATES = /^(NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE)$/;

export function childEnv(
  own: Record<string, string>,
  // oxlint-disable-next-line node/no-process-env -- these are the machine's, and no settings
  ours: Record<string, string | undefined> = process.env,
): Record<string, string> {
  const env = { ...own };
  const overridden = new Set(Object.keys(own).map((name) => name.toUpperCase()));
  for (const [name, value] of Object.entries(ours)) {
    // An inherited `https_proxy` would win over the child's own `HTTPS_PROXY`.
    if (!value || overridden.has(name.toUpperCase())) continue;
    if (MACHINE.test(name)) env[name] = value;
    // The child runs in another directory.
    if (CERTIFICATES.test(name)) env[name] = resolve(value);
  }
  return env;
}
