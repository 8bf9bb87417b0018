import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { outputs } from '../../grafana/source/outputs.js';
import { METRICS } from '../../src/process/metrics/definitions.js';
import { ROOT } from '../support/programs.js';

const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const rules = read('grafana/prometheus/rules.yml');
const dashboards = ['overview', 'pools', 'transfers'].map((name) =>
  read(`grafana/dashboards/${name}.json`),
);
const names = Object.values(METRICS).map(({ name }) => name);

test('what is committed is what "npm run grafana" writes', () => {
  for (const [path, text] of outputs()) expect(readFileSync(path, 'utf8'), path).toBe(text);
});

test('the rules name only metrics of the catalogue, and the dashboards show them all', () => {
  expect(names).toEqual(expect.arrayContaining(rules.match(/(?<![:\w])longhaul_\w+/g)!));
  expect(names.filter((name) => !dashboards.join().includes(name))).toEqual([]);
});

test('every alert has a runbook entry, and a unit test in which it fires', () => {
  const alerts = parse(rules).groups[0].rules.filter(({ alert }: any) => alert);
  expect(alerts).not.toEqual([]);
  for (const { alert, annotations } of alerts) {
    expect(annotations.runbook).toBe(`docs/operations.md#${alert.toLowerCase()}`);
    expect(read('docs/operations.md')).toContain(`\n### ${alert}\n`);
    expect(read('grafana/prometheus/rules.test.yml')).toContain(`alertname="${alert}"`);
  }
});

test('panels have ids of their own, and fill whole rows of the grid', () => {
  for (const { panels } of dashboards.map((text) => JSON.parse(text))) {
    expect(new Set(panels.map(({ id }: any) => id)).size).toBe(panels.length);
    const widths = new Map<number, number>();
    for (const { x, y, w } of panels.map(({ gridPos }: any) => gridPos)) {
      expect(x).toBe(widths.get(y) ?? 0);
      widths.set(y, x + w);
    }
    expect(new Set(widths.values())).toEqual(new Set([24]));
  }
});
