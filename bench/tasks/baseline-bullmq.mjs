// The baseline for the pipeline: a bare BullMQ worker whose jobs do nothing.
import { Worker } from 'bullmq';

const connection = { path: process.env.REDIS_URL.replace('unix://', '') };
const concurrency = Number(process.env.LONGHAUL_CONCURRENCY);
await new Worker('bare', async () => 'ok', { connection, concurrency }).waitUntilReady();
console.error(JSON.stringify({ msg: 'ready' }));
