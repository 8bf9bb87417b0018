import { chromium } from 'playwright-core';
import { program } from '../../support/programs.js';

/** A Chromium that can reach loopback and nothing else. `other.test` is another site there. */
export function openBrowser() {
  return chromium.launch({
    executablePath: program('chromium'),
    args: [
      '--disable-gpu',
      '--disable-quic',
      '--no-proxy-server',
      '--host-resolver-rules=MAP other.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}
