import { z } from 'zod';
import type { Note } from './backend.js';

/**
 * A note that stands alone: in base64url in an object's metadata, or, as 0.2 wrote it in format 1, in
 * the file `.longhaul-copy/notes/<digest of the path>`.
 */
const STORED_NOTE = z.object({
  format: z.literal([1, 2]),
  task: z.string(),
  source: z.string(),
  version: z.string().optional(),
  checksums: z.array(z.string()),
  replaces: z.string().optional(),
  /** What tells its file from any other. Format 1 has none in S3. */
  stamp: z.string().optional(),
});

export function formatNote(note: Note, stamp: string): string {
  return JSON.stringify({ format: 2, ...note, stamp });
}

/** A note that is torn, of another format or about another file is no evidence. */
export function parseNote(json: string, stamp: string | undefined): Note | undefined {
  try {
    const { format: _format, stamp: noted = stamp, ...note } = STORED_NOTE.parse(JSON.parse(json));
    return noted === stamp ? note : undefined;
  } catch {
    return undefined;
  }
}
