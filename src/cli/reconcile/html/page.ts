import { hash } from 'node:crypto';
import type { Report } from '../../../jobs/reconcile/report.js';
import { VERDICTS, type Verdict, type VerdictClass } from '../../../model/verdict.js';
import { formatCount, printable } from '../../../util/text.js';
import { adviceFor } from '../advice.js';
import { conclusion } from '../render.js';
import { SCRIPT, STYLE } from './assets.js';
import { chart } from './chart.js';
import type { Timeline } from './timeline.js';

export const DOCTYPE = '<!doctype html>';
export const RANKS: readonly VerdictClass[] = ['fault', 'unsettled', 'fine'];

function escaped(text: string): string {
  return printable(text).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** With no `<` in it, nothing in the data can end its element. */
export function dataBlock(attribute: string, data: unknown): string {
  return `<script type="application/json" ${attribute}>${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>\n`;
}

/** The findings follow this as they arrive, and the body comes last, once the counts are known. */
export function pageHead(): string {
  const allowed = (code: string): string => `'sha256-${hash('sha256', code, 'base64')}'`;
  return `${DOCTYPE}
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${allowed(SCRIPT)}; style-src ${allowed(STYLE)}">
<title>rmqtx reconcile</title><style>${STYLE}</style>\n`;
}

export function pageBody(
  report: Report,
  topics: readonly string[],
  timeline: Timeline,
  remarks: readonly string[],
): string {
  const lines = conclusion(report);
  const result = lines.pop() as string;
  const verdicts = RANKS.flatMap((rank) =>
    (Object.keys(VERDICTS) as Verdict[]).filter((each) => VERDICTS[each] === rank && report.counts[each] > 0),
  );
  const counts = verdicts.map(
    (verdict) =>
      `<tr><td class="word ${VERDICTS[verdict]}">${verdict}</td><td>${VERDICTS[verdict]}</td><td class="number">${formatCount(report.counts[verdict])}</td><td>${escaped(adviceFor(verdict, report) ?? 'Nothing.')}</td></tr>`,
  );
  return `</head><body>
<p class="dim">rmqtx reconcile ${escaped(topics.join(', '))} · ${new Date().toISOString()}</p>
<h1 class="${report.clean ? 'fine' : report.open.fault > 0 ? 'fault' : 'unsettled'}">${escaped(result)}</h1>
<ul>${[...lines, ...remarks].map((line) => `<li>${escaped(line)}</li>`).join('')}</ul>
<h2>Verdicts</h2>
<table><tr><th>Verdict</th><th>Class</th><th class="number">Count</th><th>What to do</th></tr>${counts.join('')}</table>
<h2>Over time</h2>
${chart(timeline, verdicts)}
<h2>Findings</h2>
<noscript><p>The list needs JavaScript. <code>rmqtx reconcile -o csv</code> gives the same rows.</p></noscript>
<nav><input id="key" type="search" placeholder="Part of a key" aria-label="Part of a key">
<select id="verdict" aria-label="Verdict"><option value="">Every verdict</option>${verdicts.map((each) => `<option>${each}</option>`).join('')}</select>
<output id="shown"></output><button id="previous">Previous</button><button id="next">Next</button></nav>
<table><thead><tr><th>Topic</th><th>Key</th><th>Verdict</th><th class="number">Copies</th><th>Time (UTC)</th><th>Detail</th></tr></thead><tbody id="rows"></tbody></table>
<script>${SCRIPT}</script></body></html>\n`;
}
