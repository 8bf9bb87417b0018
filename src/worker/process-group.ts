// Child processes that must not outlive this one: wrapped servers, isolated tools and commands.
import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../base/errors.js';
import { childEnv } from './child-env.js';

/** Windows has no process groups, and itself ends a child that is not `detached` along with its parent. */
export const HAS_GROUPS: boolean = process.platform !== 'win32';

/**
 * A shell reads lists of `<signal>:<group>`. The system ends its input however this process dies,
 * and it then ends the groups of the last list, and removes the folder that is named after them.
 * `NEW:<name>` stands for a group whose id is not known yet, and that works in that subfolder.
 */
const WATCHER = `
while read -r line; do last=$line; done
groups=\${last%%|*} folder=\${last#*|}
for group in $groups; do
  [ "\${group%:*}" != NEW ] || for path in /proc/[0-9]*; do
    [ "$path/cwd" -ef "$folder/\${group#*:}" ] && groups="$groups TERM:\${path#/proc/}"
  done
done
for group in $groups; do kill -s "\${group%:*}" -- "-\${group#*:}"; done
[ -z "$groups" ] || sleep 2
for group in $groups; do kill -s KILL -- "-\${group#*:}"; done
[ -z "$folder" ] || rm -rf -- "$folder"`;
const POLL_INTERVAL = 20;

const watched = { groups: new Set<string>(), folder: '' };
let watcher: ChildProcess | undefined;

function tellWatcher(): void {
  if (!HAS_GROUPS) return;
  if (!watcher) {
    watcher = spawn('/bin/sh', ['-c', WATCHER, 'longhaul-watch'], {
      detached: true,
      env: childEnv({}),
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    for (const event of ['error', 'exit']) watcher.on(event, () => (watcher = undefined));
    watcher.unref();
    (watcher.stdin as Socket | null)?.on('error', ignore).unref();
  }
  watcher.stdin?.write(`${[...watched.groups].join(' ')}|${watched.folder}\n`);
}

/** Has a folder removed once this process, and its groups, have ended. There is only one. */
export function removeOnExit(folder: string): void {
  watched.folder = folder;
  tellWatcher();
}

/** If this process dies before it has the child's id, the watcher finds the child by its working directory. */
export function startingIn<T>(subfolder: string, start: () => T): T {
  const entry = `NEW:${basename(subfolder)}`;
  watched.groups.add(entry);
  tellWatcher();
  try {
    return start();
  } finally {
    watched.groups.delete(entry);
    tellWatcher();
  }
}

/** A child that was started with `detached: HAS_GROUPS`, and all that it has started. */
export class ProcessGroup {
  readonly #entry: string;

  /** `onDeath` is the signal that the group gets if this process dies. SIGKILL follows. */
  constructor(
    private readonly child: ChildProcess,
    onDeath: 'TERM' | 'KILL' = 'TERM',
  ) {
    this.#entry = `${onDeath}:${child.pid}`;
    if (child.pid === undefined) return;
    watched.groups.add(this.#entry);
    tellWatcher();
  }

  /** Asks all of it to exit, and kills what is left after `graceMs`. */
  async end(graceMs: number): Promise<void> {
    const deadline = performance.now() + graceMs;
    let alive = graceMs === 0 || this.#signal('SIGTERM');
    while (alive && performance.now() < deadline) {
      await sleep(POLL_INTERVAL);
      alive = this.#signal(0);
    }
    if (alive) this.#signal('SIGKILL');
    if (watched.groups.delete(this.#entry)) tellWatcher();
  }

  /** Returns whether any process got the signal. An ended group is not signalled, as its id may be reused. */
  #signal(signal: NodeJS.Signals | 0): boolean {
    if (!watched.groups.has(this.#entry)) return false;
    try {
      return HAS_GROUPS ? process.kill(-this.child.pid!, signal) : this.child.kill(signal);
    } catch {
      return false;
    }
  }
}
