import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createLog } from '../../../src/base/log/logger.js';
import { HANDLE_TOOLS, readServers, withWrappedTools } from '../../../src/cli/wrapped-tools.js';
import { builtIn, defineTool, type Tool } from '../../../src/tool/define-tool.js';
import { createRegistry } from '../../../src/tool/registry.js';
import type { ProcessDeployment } from '../../support/deployment.js';
import { sdkClient } from '../../support/official.js';
import { Wire2026 } from '../../support/wire.js';
import { configure, deployWrapping, referenceServer, textOf } from './wrapping.js';

const NETWORK = { HTTPS_PROXY: 'http://127.0.0.1:9', NODE_EXTRA_CA_CERTS: '/dev/null' };
let longhaul: ProcessDeployment;
let client: Wire2026;
const direct = new Client(
  { name: 'test', version: '0' },
  { capabilities: { elicitation: { form: {}, url: {} }, sampling: {} } },
);

beforeAll(async () => {
  [longhaul] = await Promise.all([
    deployWrapping(
      (directory) => ({
        everything: referenceServer('everything'),
        files: { ...referenceServer('filesystem', directory), longhaul: { prefix: 'fs_' } },
      }),
      NETWORK,
    ),
    direct.connect(
      new StdioClientTransport({ ...referenceServer('everything'), stderr: 'ignore' }),
    ),
  ]);
  client = new Wire2026(longhaul.url);
});
afterAll(() => Promise.all([direct.close(), longhaul.close()]));

async function answerOnly(taskId: string, response: (request: any) => object) {
  const { inputRequests } = await client.asking(taskId);
  const [[key, request]] = Object.entries(inputRequests) as [[string, any]];
  await client.request('tasks/update', { taskId, inputResponses: { [key]: response(request) } });
  return { request, ended: await client.ended(taskId) };
}

describe('the reference servers, wrapped', () => {
  test('keep their names, descriptions, schemas and annotations', async () => {
    const { tools } = await client.request('tools/list');
    const originals = (await direct.listTools()).tools;
    expect(originals.length).toBeGreaterThan(10);
    for (const { execution: _execution, outputSchema, ...original } of originals) {
      const { outputSchema: advertised, ...wrapped } = tools.find(
        ({ name }: any) => name === original.name,
      );
      expect(wrapped).toEqual(original);
      expect(advertised?.anyOf[0].properties).toEqual(outputSchema?.properties);
    }
    const others = tools
      .map(({ name }: any) => name)
      .filter(
        (name: string) => !name.startsWith('fs_') && !originals.some((tool) => tool.name === name),
      );
    expect(others.toSorted()).toEqual(
      [
        'download',
        'upload',
        'copy_files',
        'create_upload',
        'list_files',
        'preview_file',
        'delete_file',
        ...HANDLE_TOOLS,
      ].toSorted(),
    );
  });

  test.each([
    ['get-tiny-image', {}],
    ['get-annotated-message', { messageType: 'error', includeImage: true }],
    ['get-structured-content', { location: 'Chicago' }],
    ['get-resource-links', { count: 2 }],
  ])('give the result of %s intact', async (name, args) => {
    const original = await direct.callTool({ name, arguments: args });
    expect((await client.run(name, args)).result).toEqual({ ...original, resultType: 'complete' });
  });

  test('judge their own arguments', async () => {
    const original = await direct.callTool({ name: 'get-sum', arguments: { a: 'one', b: 2 } });
    expect(original.isError).toBe(true);
    expect((await client.run('get-sum', { a: 'one', b: 2 })).result).toMatchObject(original);
  });

  test('make no task for a number that has been rounded', async () => {
    const result = await client.call('get-sum', JSON.parse('{"a": 812345678901234567, "b": 2}'));
    expect(result.structuredContent.diagnostics).toMatchObject({
      kind: 'invalid_arguments',
      message: expect.stringContaining('a: a number beyond 2^53'),
    });
  });

  test("get the worker's proxy and certificates, and none of Longhaul's secrets", async () => {
    const env = JSON.parse(textOf(await client.run('get-env')));
    expect(env).toMatchObject(NETWORK);
    const variables = Object.keys(env);
    expect(variables).toContain('PATH');
    expect(variables).not.toContain('LONGHAUL_SECRET');
    expect(variables).not.toContain('REDIS_URL');
  });

  test('write and read files, and pass on their own refusals', async () => {
    await using host = await sdkClient(longhaul.url);
    const path = join(longhaul.directory, 'note.txt');
    await host.callTool({ name: 'fs_write_file', arguments: { path, content: 'héllo' } });
    expect(readFileSync(path, 'utf8')).toBe('héllo');
    const read = await host.callTool({ name: 'fs_read_text_file', arguments: { path } });
    expect(read.structuredContent).toEqual({ content: 'héllo' });
    const missing = await host.callTool({
      name: 'fs_read_text_file',
      arguments: { path: `${path}.gone` },
    });
    expect(missing).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('ENOENT') }],
    });
  });

  test('report progress, until a cancel', async () => {
    const taskId = await client.create('trigger-long-running-operation', {
      duration: 100,
      steps: 1000,
    });
    const { statusMessage } = await client.until(taskId, (task) =>
      / of 1000 /.test(task.statusMessage),
    );
    expect(statusMessage).toMatch(/^\d+ of 1000 \(\d+%\)/);
    await client.cancel(taskId);
    expect((await longhaul.reaches(taskId, 'done')).outcome).toBe('cancelled');
  });

  test('ask for a form', async () => {
    const content = { name: 'Zoë', titledMultipleSelectEnum: ['fish-2'] };
    const taskId = await client.create('trigger-elicitation-request');
    const { request, ended } = await answerOnly(taskId, () => ({ action: 'accept', content }));
    expect(request.params.requestedSchema.properties.email).toMatchObject({ format: 'email' });
    expect(JSON.stringify(ended.result.content)).toMatch(/Zoë.*fish-2/);
  });

  test('send the user to a page', async () => {
    const taskId = await client.create('trigger-url-elicitation', {
      url: 'https://example.com/sign-in',
    });
    const { request, ended } = await answerOnly(taskId, () => ({ action: 'decline' }));
    expect(request.params).toMatchObject({ mode: 'url', url: 'https://example.com/sign-in' });
    expect(JSON.stringify(ended.result.content)).toContain('decline');
  });

  test("ask the client's model", async () => {
    const taskId = await client.create('trigger-sampling-request', { prompt: 'Ping' });
    const reply = { role: 'assistant', model: 'm', content: { type: 'text', text: 'Pong' } };
    const { request, ended } = await answerOnly(taskId, () => reply);
    expect(request.params.messages[0].content.text).toContain('Ping');
    expect(textOf(ended)).toContain('Pong');
  });

  test('run a tool that is only served as a task of their own, with its question', async () => {
    const taskId = await client.create('simulate-research-query', {
      topic: 'python',
      ambiguous: true,
    });
    const { ended } = await answerOnly(taskId, ({ params }) => ({
      action: 'accept',
      content: { interpretation: params.requestedSchema.properties.interpretation.oneOf[0].const },
    }));
    expect(textOf(ended)).toMatch(/^# Research Report: python \(programming/);
    expect(ended.result._meta).toBeUndefined();
  });
});

test("a server's tool takes the place of a built-in one, and not of the user's own", async () => {
  const echo = defineTool({ name: 'echo', description: 'Not wrapped.', run() {} });
  const config = configure({ everything: referenceServer('everything') });
  const beside = (tool: Tool) =>
    withWrappedTools(createRegistry([tool]), readServers(config, {}), createLog('test', 'silent'));
  expect((await beside(builtIn(echo))).get('echo')!.description).not.toBe(echo.description);
  await expect(beside(echo)).rejects.toThrow('have a tool named "echo"');
});
