// A back end that starts a task, shows its progress and gets its typed result.
//   longhaul start --tools examples/export-orders.ts
//   LONGHAUL_TOKEN=$(longhaul token) npx jiti examples/back-end/main.ts
import { createClient } from 'longhaul/client';
import { exportOrders } from '../export-orders.js';

const { LONGHAUL_URL: url = 'http://127.0.0.1:8420/mcp', LONGHAUL_TOKEN: token } = process.env;
const client = createClient({ url, token });

const task = await client.start(exportOrders, { month: '2026-01' });
console.log(`Task ${task.id}`);
for await (const { statusMessage } of task.watch()) console.log(statusMessage);

const { rows, url: link } = await task.result();
console.log(`${rows} rows: ${link}`);
