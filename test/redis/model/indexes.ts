import { deepStrictEqual, ok } from 'node:assert';
import { indexEntriesOf } from '../../support/index-entries.js';
import type { Keyspace } from '../../support/keyspace.js';
import { PREFIX } from './scripts.js';

/** The records in a keyspace, by id, with the fields that only scripts know. */
export function recordsOf(keyspace: Keyspace, prefix = PREFIX): Map<string, any> {
  const hashes = Object.entries(keyspace).filter(([key]) => key.startsWith(`${prefix}task:`));
  return new Map(
    hashes.map(([, { value }]: any) => JSON.parse(value.record)).map((task) => [task.id, task]),
  );
}

/** Works out every tally and index anew from the records, and compares them with those stored. */
export function checkIndexes(keyspace: Keyspace, prefix = PREFIX) {
  const indexes: Record<string, Record<string, number>> = {};
  const enter = (key: string, field: string, amount = 1) => {
    const index = (indexes[key] ??= {});
    index[field] = (index[field] ?? 0) + amount;
  };
  const stored = (key: string): any => keyspace[prefix + key]?.value ?? {};
  const records = recordsOf(keyspace, prefix);

  // What has expired is still counted until the sweep has read its entry.
  const tombstones = Object.entries<string>(stored('tombstones')).map(([id, json]) => ({
    id,
    ...JSON.parse(json),
  }));
  for (const { id } of tombstones) enter('task-expiries', id);
  for (const { id, charged } of tombstones)
    deepStrictEqual(charged, records.get(id)?.charged ?? charged);
  const unswept = tombstones.filter(({ id }) => !records.has(id));
  for (const task of [...records.values(), ...unswept]) {
    for (const keyId of Object.keys(task.keys)) enter('keys', keyId);
    for (const session of Object.keys(task.sessions ?? {})) enter(`feed:${session}`, task.id);
    if (task.resultBytes)
      for (const field of ['all', `owner:${task.owner}`]) enter('results', field, task.resultBytes);
    for (const entry of indexEntriesOf(task)) enter('index', entry);
    if (task.charged) enter('bytes', task.owner, task.charged);
  }

  for (const task of records.values()) {
    const { id, state, pool, owner, outcome, parent } = task;
    const lane = `${parent ? 'children' : 'owner'}:${owner}`;
    if (!outcome) for (const field of parent ? [lane] : ['all', lane]) enter('live', field);
    if (!outcome && parent && (records.get(parent)?.outcome ?? !records.has(parent)))
      ok([stored('ended-parents')].flat().includes(parent), 'the reconciler will find an orphan');
    if (!outcome && task.questions) enter('gauges', 'asking');
    if (['running', 'held', 'delayed'].includes(state)) enter('gauges', `${state} ${pool}`);
    if (state === 'queued' || state === 'held') {
      if (task.lane === `call:${task.root}` && !indexes[`line:${pool}`]?.[task.lane])
        enter(`line:${pool}`, `calls:${owner}`);
      enter(`line:${pool}`, task.lane);
    }
    if (task.enqueued) enter(`overdue:${pool}`, id);
    if (state === 'running') enter(`line:${pool}`, `running:${owner}`);
    if (state === 'running' && parent) enter(`line:${pool}`, `running ${task.root}`);
    if (state === 'queued') enter(`ready:${pool}`, id);
    if (state === 'held') enter(`held:${task.heldBy}`, id);
    if (task.heldBy?.startsWith('rate ')) {
      const gate = `${pool} ${task.tool}`;
      ok(gate in stored('rates') && lane in stored(`lanes:${gate}`), 'the reconciler will find it');
    }
    if (state !== 'done') enter('task-timers', id);
    if (task.delay?.need) {
      enter(`needs:${task.delay.need}`, id);
      (indexes.needs ??= {})[task.delay.need] = 1;
    }
    for (const cap of Object.keys(task.caps ?? {})) enter('running', cap);

    const { value: fields, expiresAt } = keyspace[`${prefix}task:${id}`]!;
    const open = Object.entries<string>(fields)
      .filter(([field]) => field.startsWith('wait:'))
      .map(([field, json]) => ({ waitId: field.slice('wait:'.length), ...JSON.parse(json) }))
      .filter(({ resolved }) => !resolved && !outcome && !task.oldWaits);
    for (const kind of new Set(open.map((wait) => wait.kind))) enter('gauges', `waiting ${kind}`);
    for (const { waitId, due } of open) if (due) enter(`alarms:${id}`, waitId);
    if (!outcome && (task.children?.unshown || stored(`alarms:${id}`).progress))
      enter(`alarms:${id}`, 'progress');
    if (indexes[`alarms:${id}`]) enter('alarms', id);

    const done = state === 'done';
    deepStrictEqual(
      {
        locked: 'lock' in task,
        delayed: 'delay' in task,
        expires: expiresAt !== undefined,
        listed: id in stored('tombstones'),
        erased: Object.keys(fields).every((field) => field === 'record' || field === 'result'),
      },
      {
        locked: state === 'running',
        delayed: state === 'delayed',
        expires: done,
        listed: done,
        erased: done && !task.kept,
      },
    );
    const beside = [fields, stored(`questions:${id}`), stored(`items:${id}`)].flatMap((hash) =>
      Object.entries<string>(hash),
    );
    const bytes = beside.reduce(
      (sum, [field, value]) => sum + (field === 'record' ? 0 : value.length),
      0,
    );
    // A result is charged by its JSON, without the few bytes that encryption adds.
    const kept = !(done && parent && outcome === 'succeeded');
    ok(
      kept ? task.charged >= 2500 + bytes : task.charged === 0,
      'its owner is charged for all that it stores',
    );
    for (const hash of done ? ['questions', 'items'] : [])
      if (hash !== 'items' || task.kept !== 'steps')
        ok(!keyspace[`${prefix}${hash}:${id}`], `its ${hash} are erased`);
    if (done) ok(expiresAt! >= task.endedAt + task.retention, 'a task is kept for its retention');
    if (state === 'parked')
      ok((task.questions || open.length > 0) && !outcome, 'a parked task waits');
  }

  const kept: typeof indexes = {};
  for (const [key, { type, value }] of Object.entries(keyspace)) {
    const name = key.slice(prefix.length);
    if (
      /^(task:|questions:|items:|latest:|idempotency:|audit:|events:|usage:|starts:|lanes:|woken:|(rates|counters|ended-parents|tombstones|pools|sequence|upkeep)$)/.test(
        name,
      )
    )
      continue;
    const pairs = type === 'set' ? value.map((member) => [member, 1]) : Object.entries(value);
    const entries = pairs.filter(([field]) => field !== 'round');
    kept[name] = Object.fromEntries(
      entries.map(([field, n]) => [field, type === 'zset' ? 1 : Number(n)]),
    );
  }
  deepStrictEqual(kept, indexes);
}
