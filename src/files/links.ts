import { encoded } from '../base/net/url-text.js';
import type { Keyring } from '../base/secret/keyring.js';

/** A link is good for one of these, never both. */
const PURPOSES = ['read', 'write'] as const;
type Purpose = (typeof PURPOSES)[number];

/** Makes and checks `<base>/files/<id>/<name>?token=<expiry>.<signature>`. */
export class Links {
  constructor(
    private readonly keyring: Keyring,
    private readonly now: () => number,
  ) {}

  /** The name is there for `curl -O` and for people; nothing reads it. */
  make(
    purpose: Purpose,
    baseUrl: string,
    to: { file: string; name: string; expiresAt: number },
  ): string {
    const expiry = Math.ceil(to.expiresAt / 1000);
    const signature = this.keyring.sign(`${to.file} ${expiry}`, `file ${purpose}`);
    return `${baseUrl}/files/${to.file}/${encoded(to.name)}?token=${expiry}.${signature}`;
  }

  /** `undefined` if the token is not one that was made for this file. */
  check(file: string, token: string): { purpose: Purpose; expired: boolean } | undefined {
    const [, expiry, signature = ''] = /^(\d{1,12})\.([\w-]+)$/.exec(token) ?? [];
    const purpose = PURPOSES.find((one) =>
      this.keyring.verify(`${file} ${expiry}`, `file ${one}`, signature),
    );
    return purpose && { purpose, expired: this.now() >= Number(expiry) * 1000 };
  }
}
