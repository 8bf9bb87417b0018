import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { nestsDeeperThan } from '../../src/base/json.js';
import { encodeHeader } from '../../src/client/transport.js';
import { readSettings } from '../../src/cli/settings.js';
import { clientAddress } from '../../src/front-end/auth/address.js';
import { parseMessage } from '../../src/front-end/mcp/parse.js';
import { decodeEventId, encodeEventId } from '../../src/front-end/mcp/v2025/event-id.js';
import { outboundId, purposeOf } from '../../src/front-end/mcp/v2025/outbound-id.js';
import { decodeHeader } from '../../src/front-end/mcp/v2026/headers.js';
import { readLines } from '../../src/front-end/stdio/stdio-server.js';
import { anyText, neverCrashes } from '../support/parsing.js';

const id = fc.stringMatching(/^[0-9a-f]{32}$/);

describe('the wire', () => {
  test('a message is refused for depth exactly when its parsed value is too deep', () => {
    fc.assert(
      fc.property(
        fc.jsonValue({ stringUnit: fc.constantFrom('[', '{', '"', '\\', ']', 'é') }),
        fc.integer({ min: 55, max: 66 }),
        (value, wraps) => {
          const text = '['.repeat(wraps) + JSON.stringify(value) + ']'.repeat(wraps);
          let refused = false;
          try {
            parseMessage(Buffer.from(text));
          } catch {
            refused = true;
          }
          expect(refused).toBe(nestsDeeperThan(JSON.parse(text), 64));
        },
      ),
    );
    fc.assert(neverCrashes((text) => parseMessage(Buffer.from(text)), 'RpcError'));
  });

  test('lines come out the same wherever the chunks were cut', async () => {
    const lines = fc.array(fc.string({ unit: 'grapheme', maxLength: 12 }));
    await fc.assert(
      fc.asyncProperty(lines, fc.integer({ min: 1, max: 9 }), async (sent, size) => {
        const bytes = Buffer.from(sent.map((line) => `${line}\n`).join(''));
        const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
          bytes.subarray(at * size, (at + 1) * size),
        );
        const read = [];
        for await (const line of readLines(chunks, 20)) read.push(line?.toString());
        expect(read).toEqual(sent.map((line) => (Buffer.byteLength(line) > 20 ? undefined : line)));
      }),
    );
  });

  test('header values, bookmarks and request ids come back as they went', () => {
    fc.assert(
      fc.property(anyText, id, id, (text, taskId, waitId) => {
        expect(decodeHeader(encodeHeader(text))).toBe(text);
        const bookmark = { of: 'result', requestId: text, taskId } as const;
        expect(decodeEventId(encodeEventId(bookmark))).toEqual(bookmark);
        expect(purposeOf(outboundId({ for: 'question', taskId, waitId }))).toEqual({
          for: 'question',
          taskId,
          waitId,
        });
        expect([decodeEventId(text), purposeOf(text)]).toEqual([undefined, undefined]);
      }),
    );
  });

  test("a client's address is never its own word", () => {
    const { trustedProxies = [] } = readSettings({ trustedProxies: '10.0.0.0/8' }, {}).settings;
    const from = (remoteAddress: string, forwarded: string) =>
      clientAddress(
        { socket: { remoteAddress }, headers: { 'x-forwarded-for': forwarded } } as never,
        trustedProxies,
      );
    fc.assert(
      fc.property(fc.oneof(anyText, fc.ipV4()), (claimed) => {
        expect(from('::ffff:192.0.2.1', claimed)).toBe('192.0.2.1');
        expect(from('10.0.0.1', `${claimed}, 192.0.2.1:4711, 10.0.0.2`)).toBe('192.0.2.1');
        expect(from('10.0.0.1', `${claimed},[2001:db8:1:2:3::4]:80`)).toBe('2001:db8:1:2::/64');
      }),
    );
  });
});
