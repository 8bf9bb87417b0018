import { z } from 'zod';
import { deploymentSettings } from '../settings/deployment.js';
import { fileSettings } from '../settings/files.js';
import { parseSettings, SETTINGS } from '../settings/settings.js';

const TRANSFER_SETTINGS = z.object({ ...fileSettings, dataDir: deploymentSettings.dataDir });

export type TransferOptions = z.input<typeof TRANSFER_SETTINGS>;
export type TransferSettings = z.output<typeof TRANSFER_SETTINGS>;

/** Longhaul's other settings are passed over, so that one object can configure everything. */
export function parseTransferSettings(options: TransferOptions): TransferSettings {
  const relevant = Object.entries(options).filter(
    ([name, value]) =>
      value !== undefined && (name in TRANSFER_SETTINGS.shape || !(name in SETTINGS.shape)),
  );
  return parseSettings(TRANSFER_SETTINGS, Object.fromEntries(relevant));
}
