import { expect, onTestFinished, test } from 'vitest';
import { WebhookSender } from '../../../src/front-end/webhooks/sender.js';
import { parseSettings, SETTINGS } from '../../../src/settings/settings.js';
import { type Hit, KiB, startOrigin } from '../../support/origin.js';

async function sendTo(answer: (hit: Hit) => unknown) {
  const { url, hits } = await startOrigin(answer);
  const sender = new WebhookSender(parseSettings(SETTINGS, { allowWebhookHosts: ['127.0.0.1'] }));
  onTestFinished(() => sender.close());
  return { sent: await sender.send({ url, secrets: [], webhookId: 'w', id: 'm', body: {} }), hits };
}

test('a reply that never ends is cut off, and its connection closed', async () => {
  const { sent, hits } = await sendTo((hit) => hit.write(Buffer.alloc(8 * KiB, 'a')));
  expect(sent).toMatchObject({ status: 200 });
  await hits[0]!.closed;
});

test('a redirect is not followed', async () => {
  const { sent, hits } = await sendTo((hit) => hit.reply(307, { location: '/other' }));
  expect([sent, hits.length]).toEqual([{ status: 307, body: '' }, 1]);
});
