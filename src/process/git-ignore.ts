import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ignore } from '../base/errors.js';

/** Named one by one, since the data directory may also hold the user's own files. */
const OWN = ['.gitignore', 'secret', 'redis/', 'files/', 'spool/', 'run/', 'supervisor.log'];

/**
 * The default data directory is in the user's project, where `git add .` would commit the secret
 * beside all that it encrypts. One that is absent, read-only or has such a file already is left alone.
 */
export function keepOutOfGit(dataDir: string): Promise<void> {
  const rules = OWN.map((name) => `/${name}\n`).join('');
  return writeFile(join(dataDir, '.gitignore'), rules, { flag: 'wx', mode: 0o600 }).catch(ignore);
}
