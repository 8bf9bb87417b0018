import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readErrorDocument } from '../../../workers/transfer/backends/http/refusal.js';

function read(...chunks: string[]) {
  return readErrorDocument({
    status: 400,
    headers: { 'content-type': 'application/xml' },
    host: 'example.com',
    async *body() {
      for (const chunk of chunks) yield Buffer.from(chunk);
    },
    arrived: () => undefined,
    close() {},
  });
}

test('an error code is found wherever the body is split', () =>
  fc.assert(
    fc.asyncProperty(fc.stringMatching(/^[A-Z][a-zA-Z]{0,40}$/), fc.nat(80), async (code, at) => {
      const text = `<Error><Code>${code}</Code></Error>`;
      expect((await read(text.slice(0, at), text.slice(at))).code).toBe(code);
    }),
  ));

test('no more than one word is taken from an error document', () =>
  fc.assert(
    fc.asyncProperty(fc.string(), async (text) => {
      const { code = '', header = '' } = await read(`<Code>${text}</Code><Header>${text}</Header>`);
      expect(code + header).toMatch(/^[\w.-]*$/);
    }),
  ));
