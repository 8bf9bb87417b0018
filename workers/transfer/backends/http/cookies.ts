import type { CookieJar } from 'tough-cookie';

/** The cookies that origins set during one attempt at a transfer. They are only ever in memory. */
export class Cookies {
  #jar: Promise<CookieJar> | undefined;

  async keep(url: URL, setCookie: string[] = []): Promise<void> {
    for (const line of setCookie) {
      // Loaded on first use: it brings the list of public suffixes, which most processes never need.
      this.#jar ??= import('tough-cookie').then((library) => new library.CookieJar());
      await (await this.#jar).setCookie(line, url.href, { ignoreError: true });
    }
  }

  /** The `Cookie` header for a URL. An origin's cookie replaces the caller's of the same name. */
  async header(url: URL, given = ''): Promise<string> {
    const kept = (await (await this.#jar)?.getCookies(url.href)) ?? [];
    if (kept.length === 0) return given;
    const callers = given
      .split(/;\s*/)
      .filter((pair) => pair && !kept.some(({ key }) => pair.startsWith(`${key}=`)));
    return [...callers, ...kept.map((cookie) => cookie.cookieString())].join('; ');
  }
}
