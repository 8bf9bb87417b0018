import { z } from 'zod';

export const FILE_ID = z
  .string()
  .trim()
  .describe('The "file" id from a result or from list_files.');

export const FILE_NAME = z.string().max(1024);

export const SHA256 = z
  .string()
  .trim()
  .regex(/^([Ss][Hh][Aa]-?256[:=])?[0-9a-fA-F]{64}$/, 'expected 64 hexadecimal digits')
  .overwrite((hash) => hash.slice(-64).toLowerCase());

export const STORED_FILE = z.object({
  file: z.string().describe('The id by which other tools name this file.'),
  name: z.string(),
  size: z.number().describe('In bytes.'),
  sha256: z.string(),
  url: z.string().describe('A link that serves the file to whoever has it.'),
});
