// A tool that asks for approval. While it waits, for days if need be, it holds no worker.
//   longhaul start --tools examples/approve-refund.ts
//   longhaul call refund_order order=A-17
import { defineTool, ToolError } from 'longhaul';
import { z } from 'zod';

/** Stands in for your payment provider, which makes one refund for each idempotency key. */
export const payments = {
  refunds: new Map<string, { id: string; cents: number }>(),
  amountOf: async (_order: string) => 4200,
  async refund(cents: number, idempotencyKey: string) {
    const refund = this.refunds.get(idempotencyKey) ?? { id: `re_${this.refunds.size + 1}`, cents };
    this.refunds.set(idempotencyKey, refund);
    return refund;
  },
};

export const refundOrder = defineTool({
  name: 'refund_order',
  description: 'Refund an order, once a person has approved it.',
  inputSchema: z.object({ order: z.string() }),
  outputSchema: z.object({ refund: z.string(), cents: z.int() }),
  annotations: { destructiveHint: true },
  resumable: true,
  timeout: '7d',
  async run({ order }, ctx) {
    // In a step, so that the amount refunded after the replay is the amount that was approved.
    const cents = await ctx.step('amount', () => payments.amountOf(order));

    const answer = await ctx.ask('approval', {
      message: `Refund $${(cents / 100).toFixed(2)} for order ${order}?`,
      schema: z.object({ approve: z.boolean() }),
      // A host with no one at the keyboard replies `cancel` at once. That is not a refusal.
      keepOpen: true,
    });
    if (answer.action !== 'accept' || !answer.content.approve) {
      throw new ToolError('The refund was not approved.', {
        kind: 'not_approved',
        nextStep: 'Tell the user. Do not ask again.',
      });
    }

    // A crash just after the call repeats it. The task's id as the key makes that harmless.
    const refund = await ctx.step('refund', () => payments.refund(cents, ctx.taskId));
    return { refund: refund.id, cents };
  },
});
