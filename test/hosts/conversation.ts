import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/programs.js';
import type { Host } from './hosts.js';
import { Model } from './model.js';
import { Sandbox } from './sandbox.js';

export const HOSTS_PAGE = readFileSync(join(ROOT, 'docs/hosts.md'), 'utf8');

/** The host's code block in docs/hosts.md that has this text. */
export function entryFor({ name }: Pick<Host, 'name'>, text: string): string {
  const heading = `${name.split(',')[0]}\n`;
  const section = HOSTS_PAGE.split(/^#+ /m).find((part) => part.startsWith(heading)) ?? '';
  const blocks = section.match(/(?<=^```\w+\n)[^`]*/gm);
  const entry = blocks?.find((block) => block.includes(text));
  if (!entry) throw new Error(`docs/hosts.md has no entry for ${name} with ${text}.`);
  return entry;
}

/** One run of a host, which the tests of a block share. Each test leaves it at the model's turn. */
export class Conversation {
  readonly model = new Model();
  readonly sandbox = new Sandbox();

  constructor(readonly host: Host) {}

  async start(entry: string) {
    await this.model.join((url) => this.host.start(this.sandbox, entry, url));
  }

  async end() {
    this.model.say('Done.');
    if (this.host.interactive) return this.sandbox.closeTerminal();
    const { host } = this.model;
    if ((await host.exited) !== 0) throw new Error(`The host failed:\n${host.stderr}`);
  }
}
