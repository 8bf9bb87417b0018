import type { Flags } from '../settings.js';
import type { Deployment } from './deployment.js';
import { deploymentSettings } from './locate.js';

/** Connects to the deployment that a command's settings name, for the length of `work`. */
export async function inDeployment<T>(
  flags: Flags,
  work: (deployment: Deployment) => Promise<T>,
): Promise<T> {
  // Loaded here, so that other commands start without the Redis client.
  const { Deployment } = await import('./deployment.js');
  const deployment = new Deployment(deploymentSettings(flags));
  try {
    await deployment.reach();
    return await work(deployment);
  } finally {
    await deployment.close();
  }
}
