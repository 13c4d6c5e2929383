import { VERDICTS, type Verdict } from '../../../model/verdict.js';
import { formatCount, formatDuration } from '../../../util/text.js';
import type { Timeline } from './timeline.js';

const PLOT = { left: 130, width: 860, lane: 54, bar: 42, axis: 24 };
const TICKS = 4;

function utc(atMs: number): string {
  return new Date(atMs).toISOString().slice(0, 19).replace('T', ' ');
}

/** A lane for each verdict, each on its own scale: stacked, three lost keys would vanish under a million. */
export function chart(timeline: Timeline, order: readonly Verdict[]): string {
  const verdicts = order.filter((verdict) => timeline.lanes.has(verdict));
  if (verdicts.length === 0) return '<p class="dim">No key has a time, so there is nothing to chart.</p>';
  const { widthMs } = timeline;
  const firstMs = timeline.startOf(timeline.firstMs);
  // A multiple of the ticks, so that each tick stands on the edge of a bucket.
  const buckets = Math.max(
    24,
    Math.ceil(((timeline.startOf(timeline.lastMs) - firstMs) / widthMs + 1) / TICKS) * TICKS,
  );
  const step = PLOT.width / buckets;
  const lanes = verdicts.map((verdict, index) => {
    const lane = timeline.lanes.get(verdict) as Map<number, number>;
    const peak = Math.max(...lane.values());
    const floor = (index + 1) * PLOT.lane;
    const bars = [...lane].map(([atMs, count]) => {
      const height = Math.max(2, Math.round((count / peak) * PLOT.bar));
      const x = PLOT.left + ((atMs - firstMs) / widthMs) * step;
      return `<rect x="${x.toFixed(1)}" y="${floor - height}" width="${(step - 1).toFixed(1)}" height="${height}"><title>${formatCount(count)} ${verdict} from ${utc(atMs)}</title></rect>`;
    });
    return `<g class="${VERDICTS[verdict]}" data-verdict="${verdict}">
<text y="${floor - 20}">${verdict}</text><text class="dim" y="${floor - 4}">peak ${formatCount(peak)}</text>
<path d="M${PLOT.left} ${floor}.5h${PLOT.width}"/>${bars.join('')}</g>`;
  });
  const height = verdicts.length * PLOT.lane + PLOT.axis;
  const ticks = Array.from({ length: TICKS + 1 }, (_, tick) => {
    const anchor = tick === 0 ? 'start' : tick === TICKS ? 'end' : 'middle';
    const time = utc(firstMs + (tick * buckets * widthMs) / TICKS).slice(0, widthMs < 60_000 ? 19 : 16);
    return `<text class="dim" text-anchor="${anchor}" x="${PLOT.left + (tick * PLOT.width) / TICKS}" y="${height - 6}">${time}</text>`;
  });
  return `<svg viewBox="0 0 1000 ${height}" role="img" aria-label="Verdicts over time">${lanes.join('')}${ticks.join('')}</svg>
<p class="dim">Each bar is ${formatDuration(widthMs)}, each verdict has its own scale, and times are UTC. Keys with no time are left out.</p>`;
}
