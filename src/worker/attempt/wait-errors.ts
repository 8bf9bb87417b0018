import { formatSize } from '../../base/quantity.js';
import { LIMITS } from '../../task/limits.js';
import type { Wait, WaitRefusal } from '../../task/wait.js';
import { overRedisQuota, ToolContractError, ToolError } from '../../tool/errors.js';
import type { Control } from './control.js';

export function keyReused(control: Control, wait: Wait): Error {
  const shown = 'The tool used one key for two waits.';
  return misuse(control, wait, shown, 'In a loop, put the index in the key.');
}

export function waitChanged(control: Control, wait: Wait): Error {
  const shown =
    wait.kind === 'question'
      ? 'The tool used one key for two different questions.'
      : 'On replay, the tool used a key with a different tool, different inputs or a different kind of wait.';
  return misuse(
    control,
    wait,
    shown,
    'The call must be the same on replay, so compute what varies in ctx.step.',
  );
}

export function waitRefused(control: Control, wait: Wait, refusal: WaitRefusal): Error {
  switch (refusal) {
    case 'over_quota':
      return overRedisQuota();
    case 'no_http':
      return new ToolError('The tool needs a callback URL, and this server has no HTTP address.', {
        kind: 'no_callback_url',
        nextStep: 'Call it over HTTP. With registerOn, the operator must set publicUrl.',
      });
    case 'past_deadline': {
      const shown = "The tool asked to sleep past the task's timeout.";
      return misuse(control, wait, shown, `Raise the tool's "timeout".`);
    }
    case 'too_many': {
      const shown = `The tool is over the limit of ${LIMITS.waitsPerTask} waits.`;
      return misuse(control, wait, shown, 'Use ctx.map for many children.');
    }
    case 'results_too_large': {
      const shown = `The results of a map are over the limit of ${formatSize(LIMITS.mapBytes)}.`;
      return misuse(control, wait, shown, 'Return large data as files.');
    }
  }
}

function misuse(control: Control, { key }: Wait, shown: string, fix: string): Error {
  return control.recordMisuse(new ToolContractError(`${shown} The key is "${key}". ${fix}`, shown));
}
