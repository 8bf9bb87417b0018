import { InvalidRequest } from '../../base/errors.js';
import { isId } from '../../base/id.js';
import type { Keyring } from '../../base/secret/keyring.js';
import type { TaskIndex } from '../../redis/task-index.js';
import type { TaskRecords } from '../../redis/tasks.js';
import { matches, STAGES, statusOfStage, type TaskFilter } from '../../task/filter.js';
import { mayUse } from '../../task/owner.js';
import type { TaskRecord } from '../../task/record.js';
import type { Outcome, Status } from '../../task/states.js';
import { TaskNotFound } from './snapshot.js';

export interface ListTasksDeps {
  records: TaskRecords;
  index: TaskIndex;
  keyring: Keyring;
}

/** A filter in a client's words. */
export interface OwnerFilter extends Pick<TaskFilter, 'tool' | 'parent' | 'since'> {
  status?: Status;
  outcome?: Outcome;
  idPrefix?: string;
}

const PAGE_SIZE = 50;
/** Of all owners. With a prefix of four characters, that is enough for 50 million tasks. */
const MAX_WITH_PREFIX = 1000;

/** A page of an owner's records. New or expired tasks do not shift it. */
export async function listTasks(
  { records, index, keyring }: ListTasksDeps,
  owner: string,
  cursor: unknown,
  given: OwnerFilter,
): Promise<{ records: TaskRecord[]; nextCursor?: string }> {
  const context = `index cursor ${owner}`;
  const before = keyring.tryOpen<string>(cursor, context);
  if (cursor !== undefined && before === undefined)
    throw new InvalidRequest('Invalid cursor. List again without one.');

  const { status, outcome, tool, parent, since, idPrefix } = given;
  if (parent !== undefined && !isId(parent)) throw new TaskNotFound();
  const stages = STAGES.filter(
    (stage) => (outcome ?? stage) === stage && (!status || statusOfStage(stage) === status),
  );
  const filter: TaskFilter = { stages, tool, since, ...(parent ? { parent } : { owner }) };

  if (idPrefix) {
    const found = await records.readMany(await index.idsBeginning(idPrefix, MAX_WITH_PREFIX));
    return { records: found.filter((record) => matches(record, { ...filter, owner })) };
  }

  const options = { size: PAGE_SIZE, before };
  const filtered = Object.values(given).some((value) => value !== undefined);
  const { ids, next } = await (filtered
    ? index.page(filter, options)
    : index.byCreation(owner, options));
  const listed = await records.readMany(ids);
  // Another owner's task has no children, like one that does not exist.
  if (listed.some((record) => !mayUse(owner, record.owner))) return { records: [] };
  return {
    records: listed.filter((record) => matches(record, filter)),
    nextCursor: next && keyring.seal(next, context),
  };
}
