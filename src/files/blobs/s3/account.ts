// S3's endpoint, region and credentials, from the environment and the files that AWS's own tools read.
import { defaultProvider } from '@aws-sdk/credential-provider-node';
import * as config from '@smithy/core/config';

export interface Keys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

export interface Service {
  region: string;
  /** Absent for AWS. */
  endpoint?: string;
  /** What comes before the region in AWS's host names, such as `s3-fips`. */
  label: string;
}

/** How long the worker does without credentials before it looks for them again. */
const LOOK_AGAIN = 60_000;

export async function configuredService(): Promise<Service> {
  const region = config.loadConfig(
    { ...config.NODE_REGION_CONFIG_OPTIONS, default: 'us-east-1' },
    config.NODE_REGION_CONFIG_FILE_OPTIONS,
  );
  const endpoint = config.loadConfig({
    environmentVariableSelector: (env) =>
      env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined,
    configFileSelector: (profile, file) =>
      file?.[`services.${profile.services}`]?.['s3.endpoint_url'] ?? profile.endpoint_url,
    default: '',
  });
  const fips = await config.loadConfig(config.NODE_USE_FIPS_ENDPOINT_CONFIG_OPTIONS)();
  const dual = await config.loadConfig(config.NODE_USE_DUALSTACK_ENDPOINT_CONFIG_OPTIONS)();
  return {
    region: await region(),
    endpoint: (await endpoint()) || undefined,
    label: `s3${fips ? '-fips' : ''}${dual ? '.dualstack' : ''}`,
  };
}

/** The worker's own credentials, which are renewed before they expire. */
export class WorkerKeys {
  #provider = defaultProvider();
  #lackingSince = -Infinity;

  /** `undefined` if it has none. */
  async get(): Promise<Keys | undefined> {
    if (performance.now() < this.#lackingSince + LOOK_AGAIN) return undefined;
    try {
      return await this.#provider();
    } catch (error) {
      if ((error as Error).name !== 'CredentialsProviderError') throw error;
      return void (this.#lackingSince = performance.now());
    }
  }

  /** For keys that do not say when they expire, such as those in a file that a tool rewrites. */
  renew(): void {
    this.#provider = defaultProvider({ ignoreCache: true });
  }
}
