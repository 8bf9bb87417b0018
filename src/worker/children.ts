import { Refusal } from '../base/errors.js';
import { isJsonObject } from '../base/json.js';
import type { Log } from '../base/log/logger.js';
import { didYouMean } from '../base/suggestion.js';
import type { AdmittedChild } from '../redis/waits.js';
import type { Diagnostics } from '../task/result.js';
import { admit } from '../tool/admit.js';
import type { CallerContext } from '../tool/context.js';
import { isToolError, ToolError } from '../tool/errors.js';
import type { Registry } from '../tool/registry.js';

export interface ChildDeps extends CallerContext {
  tools: Registry;
  maxArgumentsSize: number;
  log: Log;
  lenient?: boolean;
}

/**
 * Checks a call that a tool makes, as a front end checks a client's. The tool is always this
 * worker's own of that name, so that it has the operator's settings. Never throws.
 */
export async function admitChild(
  name: string,
  given: unknown,
  deps: ChildDeps,
): Promise<AdmittedChild | { error: Diagnostics }> {
  try {
    const tool = deps.tools.get(name);
    if (!tool) {
      throw new ToolError(
        `Unknown tool ${JSON.stringify(name.slice(0, 128))}.${didYouMean(name, deps.tools.keys())}`,
        {
          kind: 'unknown_tool',
          nextStep: 'Export it from a tools module that the worker loads.',
        },
      );
    }
    const input = given ?? {};
    if (!isJsonObject(input))
      throw new ToolError('Invalid arguments: expected an object.', { kind: 'invalid_arguments' });
    // With nothing askable, `prepare` never gets as far as asking.
    const { task, timeout, args, defaults, prepared } = await admit(tool, input, {
      ...deps,
      askable: [],
      askClient: async () => [],
    });
    return {
      task: { ...task, path: 'child', internal: tool.internal || undefined },
      timeout,
      input: {
        arguments: args,
        defaults,
        strict: deps.lenient ? undefined : true,
        prepared,
        askable: [],
      },
    };
  } catch (err) {
    if (isToolError(err)) return { error: err.diagnostics };
    if (err instanceof Refusal)
      return { error: new ToolError(err.message, { kind: err.reason }).diagnostics };
    deps.log.error({ err, child: name }, "A child's prepare threw");
    const message = `The prepare of "${name}" failed unexpectedly. The worker's log has the cause.`;
    return { error: new ToolError(message, { kind: 'failed' }).diagnostics };
  }
}
