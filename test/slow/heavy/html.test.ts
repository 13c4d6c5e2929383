import { existsSync, readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { HtmlFile } from '../../../src/cli/reconcile/html/file.js';
import { Report } from '../../../src/jobs/reconcile/report.js';
import { workspace } from '../../support/cli.js';
import { orders } from '../../support/orders.js';

const CHROMIUM = (process.env.PATH ?? '')
  .split(delimiter)
  .flatMap((folder) => ['chromium', 'chromium-browser'].map((name) => join(folder, name)))
  .find((path) => existsSync(path));
const FLAGS = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];

function needChromium(context) {
  if (CHROMIUM !== undefined) return;
  if (process.env.CI === 'true') throw new Error('chromium is not on PATH');
  context.skip('chromium is not on PATH');
}

/** The document once its script has run. */
async function rendered(cli, filter = '') {
  const url = `${pathToFileURL(cli.path('report.html'))}#${filter}`;
  const flags = [...FLAGS, `--user-data-dir=${cli.path('profile')}`, '--dump-dom', url];
  const { stdout, stderr } = await cli.spawn(CHROMIUM, flags).exit;
  const rows = /<tbody id="rows">(.*?)<\/tbody>/s.exec(stdout)?.[1];
  if (rows === undefined) throw new Error(`no page: ${stderr}`);
  const keys = [...rows.matchAll(/<td class="key">(.*?)<\/td>/g)].map(([, key]) => key);
  return { dom: stdout, keys, shown: /<output id="shown">(.*?)</.exec(stdout)?.[1] };
}

test('the page charts every key, and keeps markup as text', async (context) => {
  needChromium(context);
  const { cli, send, reconcile } = await orders(context);
  await send('--count', '3');
  await send('--key', '</script><img/src=x>', '--body', 'b', '--script', 'unknown');
  const result = await reconcile('--html', 'report.html');
  expect(result).toMatchObject({ code: 4, json: { findings: [{ verdict: 'pending' }] } });

  const { dom, keys } = await rendered(cli);
  expect(keys).toEqual(['&lt;/script&gt;&lt;img/src=x&gt;']);
  expect(dom).not.toMatch(/<img|https?:/);
  expect(dom).toContain('data-verdict="delivered"');
  expect(dom).toContain('rmqtx check-daemon settles these');

  expect(await reconcile('--html', 'rmqtx.db')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not an HTML page'),
  });
  expect(readdirSync(cli.dir).filter((name) => name.endsWith('.part'))).toEqual([]);
});

test('a million findings can be filtered, and only a page of them is drawn', async (context) => {
  needChromium(context);
  const cli = workspace(context);
  const report = new Report();
  const file = await HtmlFile.open(cli.path('report.html'));
  for (let page = 0; page < 100; page++) {
    const time = new Date(Date.UTC(2027, 0, 1, 0, page)).toISOString();
    const findings = Array.from({ length: 10_000 }, (_, index) => {
      const verdict = index === 7 ? 'lost' : 'unconsumed';
      return { topic: 'Orders', key: `order-${page}-${index}`, verdict, copies: 0, detail: '', time };
    });
    for (const finding of findings) report.count(finding);
    await file.add(findings, findings);
  }
  await file.finish(report);

  const all = await rendered(cli);
  expect(all.shown).toBe('1 to 100 of 1,000,000');
  expect(all.keys.every((key) => key.endsWith('-7'))).toBe(true);
  expect((await rendered(cli, 'key=order-42-&verdict=lost')).keys).toEqual(['order-42-7']);
});
