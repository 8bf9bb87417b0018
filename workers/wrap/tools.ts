import { SetupError } from '../../src/base/errors.js';
import { digest } from '../../src/base/id.js';
import { isJsonObject, type JsonObject } from '../../src/base/json.js';
import { didYouMean } from '../../src/base/suggestion.js';
import { defineTool, type Tool, waitingInPlace } from '../../src/tool/define-tool.js';
import { ToolError } from '../../src/tool/errors.js';
import { rawResult } from '../../src/tool/raw-result.js';
import { type Schema, unenforced } from '../../src/tool/schema.js';
import { callUpstream } from './call.js';
import type { ServerEntry } from './config.js';
import { withoutNulls } from './messages.js';
import { Upstream } from './upstream.js';

const MAX_NAME = 128;

/** The durable tools for what a server has listed. Throws if its entry names one that it lacks. */
export function toolsOf(entry: ServerEntry, listed: Map<string, JsonObject>): Tool[] {
  const { options, hostFilter } = entry;
  const names = [...listed.keys()];
  for (const option of ['tools', 'repeatable'] as const) {
    const named = options[option];
    const unknown = Array.isArray(named) ? named.find((tool) => !listed.has(tool)) : undefined;
    if (unknown === undefined) continue;
    throw new SetupError(
      `The server ${JSON.stringify(entry.name)} has no tool "${unknown}".`,
      `Correct "${option}" in its entry.${didYouMean(unknown, names)}`,
    );
  }
  const upstream = new Upstream(entry);
  const offered = names
    .filter((name) =>
      [options.tools, ...hostFilter.only].every((only) => only?.includes(name) ?? true),
    )
    .filter((name) => !hostFilter.never.includes(name));
  return offered.map((name) =>
    wrapTool(upstream, listed.get(name)!, offeredName(name, offered, options.prefix)),
  );
}

export function asName(text: string): string {
  return text.replace(/[^\w.-]+/g, '_');
}

/** Where too little is left of a name to tell it from others, a hash of the whole is added. */
function offeredName(name: string, all: string[], prefix: string): string {
  const plain = asName(name);
  const telling = /[a-z\d]/i.test(plain);
  const distinct =
    plain === name || (telling && all.every((other) => other === name || asName(other) !== plain));
  if (distinct && prefix.length + plain.length <= MAX_NAME) return prefix + plain;
  const hash = `_${digest(name).slice(0, 8)}`;
  return (prefix + (telling ? plain : 'tool')).slice(0, MAX_NAME - hash.length) + hash;
}

function wrapTool(upstream: Upstream, listed: JsonObject, offeredAs: string): Tool {
  const { name: server, options } = upstream.entry;
  const { prefix, repeatable, pool, timeout, retention, rateLimit } = options;
  const { title, description, inputSchema, outputSchema, annotations, execution } = listed;
  const name = String(listed.name);
  const target = {
    upstream,
    name,
    repeatable: Array.isArray(repeatable) ? repeatable.includes(name) : repeatable,
    asTask: isJsonObject(execution) && execution.taskSupport === 'required',
  };
  const originalName = offeredAs === prefix + name ? undefined : name;
  const tool = defineTool({
    name: offeredAs,
    title: typeof title === 'string' ? title : originalName,
    description: typeof description === 'string' ? description : '',
    inputSchema: shownSchema(isJsonObject(inputSchema) ? inputSchema : {}),
    outputSchema:
      isJsonObject(outputSchema) && outputSchema.type === 'object'
        ? shownSchema(outputSchema)
        : undefined,
    annotations: isJsonObject(annotations) ? withoutNulls(annotations) : undefined,
    resumable: target.repeatable,
    pool,
    timeout,
    retention,
    rateLimit: rateLimit && { ...rateLimit, per: `${rateLimit.per}ms` },
    prepare: () => server,
    async run(args, ctx) {
      // Two servers may share a tool's name unnoticed, if each process has found only one of them up.
      if ((ctx.prepared ?? server) !== server) {
        throw new ToolError(
          `The call was for the server ${JSON.stringify(ctx.prepared)}, but on the worker this tool belongs to ${JSON.stringify(server)}, so it was not made.`,
          { kind: 'upstream_unavailable', nextStep: 'Ask the operator to give one a "prefix".' },
        );
      }
      return rawResult(await callUpstream(target, args, ctx));
    },
  });
  return waitingInPlace(tool);
}

/** A server's schema, shown to clients and never enforced: servers accept more than theirs say. */
function shownSchema(given: JsonObject): Schema {
  // One schema that a client cannot read would cost it the whole list of tools.
  const { properties, required, ...rest } = given;
  const json = {
    ...rest,
    type: 'object',
    ...(isJsonObject(properties) && { properties }),
    ...(Array.isArray(required) && { required }),
  };
  return unenforced(json);
}
