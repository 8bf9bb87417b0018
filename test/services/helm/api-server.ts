import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Agent, fetch } from 'undici';
import { freePort } from '../../support/ports.js';
import { temporaryDirectory } from '../../support/process.js';
import { program } from '../../support/programs.js';
import { until } from '../../support/until.js';
import { isolated, jsonFile } from './helm.js';

/** Kubernetes with no nodes or controllers: it checks and stores objects, and runs nothing. */
export async function startApiServer() {
  const directory = temporaryDirectory();
  const [key, tokens] = [join(directory, 'key'), join(directory, 'tokens')];
  const ca = join(directory, 'apiserver.crt');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const token = randomUUID();
  writeFileSync(key, privateKey.export({ type: 'sec1', format: 'pem' }));
  writeFileSync(tokens, `${token},admin,admin,system:masters\n`);

  const [etcd, port] = [`http://127.0.0.1:${await freePort()}`, await freePort()];
  isolated([
    program('etcd'),
    '--unsafe-no-fsync',
    `--listen-client-urls=${etcd}`,
    `--advertise-client-urls=${etcd}`,
    `--listen-peer-urls=http://127.0.0.1:${await freePort()}`,
  ]);
  const server = `https://127.0.0.1:${port}`;
  isolated([
    program('kube-apiserver'),
    `--etcd-servers=${etcd}`,
    '--bind-address=127.0.0.1',
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    `--secure-port=${port}`,
    `--cert-dir=${directory}`,
    `--token-auth-file=${tokens}`,
    `--service-account-issuer=${server}`,
    `--service-account-key-file=${key}`,
    `--service-account-signing-key-file=${key}`,
    '--service-cluster-ip-range=10.0.0.0/24',
    // It would wait for a controller to make each namespace's account.
    '--disable-admission-plugins=ServiceAccount',
  ]);

  async function request(path: string, body?: object, method = body ? 'POST' : 'GET') {
    const reply = await fetch(server + path, {
      method,
      body: body && JSON.stringify(body),
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      dispatcher: new Agent({ connect: { ca: readFileSync(ca) } }),
    });
    const text = await reply.text();
    if (!reply.ok) throw new Error(text);
    return text.startsWith('{') ? JSON.parse(text) : text;
  }
  await until(() => request('/readyz'), 'the API server');

  const kubeconfig = jsonFile({
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority': ca } }],
    users: [{ name: 'test', user: { token } }],
  });
  return { request, kubeconfig };
}
