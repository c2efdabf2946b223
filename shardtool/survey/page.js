"use strict";
// Whatever comes from the data enters the page through `make`, and so only as text.

const byId = (id) => document.getElementById(id);
const summary = JSON.parse(byId("summary-data").textContent);
const samples = JSON.parse(byId("sample-data").textContent);
const stats = summary.statistics;
const player = byId("player");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child != null));
  return element;
}

const number = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const precision = (value) => (Math.abs(value) < 10 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 1 });
const figure = (value) => value.toLocaleString("en", precision(value));
const plural = (count, what) => (count === 1 ? what : `${what}s`);
const counted = (count, what) => `${number(count)} ${plural(count, what)}`;
const layout = (channels) => ({ 1: "mono", 2: "stereo" })[channels] ?? `${channels} channels`;

function time(hours) {
  if (hours >= 2) return `${number(hours, 1)} h`;
  return hours * 60 >= 2 ? `${number(hours * 60, 1)} min` : `${number(hours * 3600, 1)} s`;
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${number(bytes / 1000 ** power, power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

// Statistics

function card(title, note, ...content) {
  return make("div", "card", make("h3", "", make("bdi", "", title), make("span", "faint", note)), ...content);
}

function columns(values, describe) {
  const most = Math.max(...values);
  const bars = values.map((value, place) => {
    const bar = make("div");
    bar.style.height = value ? `max(2px, ${(100 * value) / most}%)` : 0;
    bar.title = describe(place);
    return bar;
  });
  return make("div", values.length > 60 ? "columns dense" : "columns", ...bars);
}

function histogram(title, spread, ...more) {
  if (!spread) return null;
  const { edges, counts } = spread.histogram;
  const labels = edges.map((edge) => edge.toLocaleString("en", { maximumSignificantDigits: 12 }));
  const room = Math.max(Math.floor(35 / Math.max(5, ...labels.map((label) => label.length + 1))), 2);
  const every = Math.ceil(edges.length / room);
  const ticks = labels.map((label, place) => {
    if ((counts.length - place) % every) return null;
    const tick = make("span", "", label);
    const half = `${label.length / 2}ch`;
    tick.style.left = `clamp(${half}, ${(100 * place) / counts.length}%, 100% - ${half})`;
    return tick;
  });
  const describe = (n) => `${edges[n]} to ${edges[n + 1]}: ${counted(counts[n], "sample")}`;
  const [low, median, high] = [5, 50, 95].map((rank) => figure(spread.percentiles[rank]));
  const range = `min ${figure(spread.min)} · 5% ${low} · 95% ${high} · max ${figure(spread.max)}`;
  const parts = [columns(counts, describe), make("div", "axis faint", ...ticks)];
  return card(title, `median ${median}`, ...parts, make("div", "faint", range), ...more);
}

function extreme(end, { key, value }) {
  const sample = samples.find((sample) => sample.key === key);
  const parts = [make("span", "faint", end), make("bdi", "", key), make("span", "", figure(value))];
  const row = make("div", "extreme", sample?.mp3 && playButton(sample), ...parts);
  row.title = key;
  sample?.views.push(row);
  return row;
}

function quantity([name, spread]) {
  const ends = ["lowest", "highest"].flatMap((end) => spread[end].map((found) => extreme(end, found)));
  return histogram(name, spread, ...ends);
}

function share(name, part, ...figures) {
  const row = make("div", "share", make("bdi", "", name), ...figures);
  row.style.setProperty("--share", `${100 * part}%`);
  row.title = name;
  return row;
}

function tally(title, { count, top }, name = String) {
  if (!count) return null;
  const named = top.filter((row) => row.value !== null).length;
  const whole = count > named ? top[0].samples : stats.samples;
  const rows = top.map((row) =>
    share(
      row.value === null ? "(none)" : name(row.value),
      row.samples / whole,
      make("span", "", number(row.samples)),
      stats.duration && make("span", "faint", time(row.hours)),
    ),
  );
  return card(title, count > named ? `${named} of ${number(count)}` : "", ...rows);
}

function balance({ count, least, most, some }) {
  if (count < 2) return null;
  const describe = (n) => `${some[n].path}: ${counted(some[n].samples, "sample")}, ${size(some[n].bytes)}`;
  const note = some.length < count ? `${some.length} of ${number(count)}` : "";
  const bars = columns(some.map((shard) => shard.bytes), describe);
  return card("Shard sizes", note, bars, make("p", "faint", `${size(least)} to ${size(most)}`));
}

function rareCharacters(text) {
  if (!text?.rare_count) return null;
  const rows = text.rare_characters.slice(0, 10).map((rare) => {
    const glyph = /\p{C}/u.test(rare.character) ? "" : rare.character;
    const row = share(`${glyph} ${rare.code} ${rare.name}`, 0, make("span", "", number(rare.count)));
    row.title += `, first in ${rare.key}`;
    return row;
  });
  const note = text.rare_count > rows.length ? `${rows.length} of ${number(text.rare_count)}` : "";
  return card("Rare characters", note, ...rows);
}

function showStatistics() {
  document.title = `${summary.title}: shardtool report`;
  byId("title").append(summary.title);
  const total = (value, name, tone = "") => make("div", "", make("dt", "", name), make("dd", tone, value));
  const count = (value, what, tone) => value && total(number(value), plural(value, what), tone);
  const totals = [
    total(number(stats.samples), plural(stats.samples, "sample")),
    stats.duration && total(time(stats.hours), "of audio"),
    total(size(stats.bytes), "of data"),
    count(stats.speakers.count, "speaker"),
    count(stats.shards.count, "shard"),
    count(stats.text?.outlier_count, "doubtful transcript", "warning"),
    count(summary.warnings, "warning", "warning"),
    count(summary.errors, "error", "error") || total("0", "errors", "ok"),
  ];
  const histograms = [
    histogram("Duration, seconds", stats.duration),
    histogram("Frames, where there is no audio", stats.frames),
    histogram("Text length, characters", stats.text?.length),
    histogram("Characters per second", stats.text?.characters_per_second),
  ];
  const numbers = stats.numbers.some.map(quantity);
  const unshown = stats.numbers.count - numbers.length;
  if (unshown) numbers.push(make("p", "faint", `shardtool stats --json has ${number(unshown)} more.`));
  const tallies = [
    tally("Splits", stats.splits),
    tally("Speakers", stats.speakers),
    tally("Labels", stats.labels),
    tally("Sample rates", stats.sample_rates, (rate) => `${rate} Hz`),
    tally("Channels", stats.channels, layout),
    tally("Codecs", stats.codecs),
    tally("Fields", stats.fields),
    tally("Metadata", stats.metadata),
    balance(stats.shards),
    rareCharacters(stats.text),
  ];
  for (const [id, parts] of Object.entries({ totals, histograms, numbers, tallies })) {
    byId(id).append(...parts.filter(Boolean));
  }
}

// Verification

function showFindings() {
  const { errors, warnings, findings, unread, blind_spots: blindSpots } = summary;
  const remarks = [
    `${counted(errors, "error")}, ${counted(warnings, "warning")}.`,
    errors + warnings > findings.length && `The first are listed; shardtool verify gives all.`,
    unread && "What cannot be read is not in the statistics.",
  ];
  const verdict = errors ? make("b", "error", "Damaged. ") : make("b", "ok", "No damage found. ");
  byId("verdict").append(verdict, remarks.filter(Boolean).join(" "));
  byId("verdict").after(...blindSpots.map((spot) => make("p", "faint", `Note: ${spot}.`)));
  for (const { severity, key, shard, field, line, cause, remedy } of findings) {
    const place = [shard, line && `line ${line}`, field && `field ${field}`].filter(Boolean);
    const parts = [
      make("b", severity, severity),
      key && make("bdi", "", make("b", "", key)),
      make("bdi", "", remedy ? `${cause}; ${remedy}` : cause),
      make("bdi", "faint", place.join(", ")),
    ];
    byId("findings").append(make("li", "", ...parts));
  }
}

// The player, which all rows share

let current = null;

function play(sample, fraction) {
  if (current !== sample) {
    current?.views.forEach((view) => view.classList.remove("current", "playing"));
    current = sample;
    sample.row.classList.add("current");
    player.src = `data:audio/mpeg;base64,${sample.mp3}`;
  } else if (fraction === undefined && !player.paused) {
    player.pause();
    return;
  }
  if (fraction !== undefined) player.currentTime = fraction * clipSeconds(sample);
  player.play().catch(() => {}); // It is refused when another clip is started meanwhile.
}

function playButton(sample) {
  const button = make("button", "play");
  button.setAttribute("aria-label", `Play or pause ${sample.key}`);
  button.onclick = () => play(sample);
  return button;
}

const clipSeconds = (sample) => Math.min(sample.duration, summary.clip_seconds);

function follow() {
  const fraction = Math.min(player.currentTime / clipSeconds(current), 1);
  current.row.style.setProperty("--played", `${100 * fraction}%`);
  for (const view of current.views) view.classList.toggle("playing", !player.paused);
  if (!player.paused) requestAnimationFrame(follow);
}

// The table

function audioCell(sample) {
  if (sample.error) return [make("span", "error", sample.error)];
  if (!sample.png) return [];
  const image = make("img", "picture");
  image.src = `data:image/png;base64,${sample.png}`;
  if (!sample.mp3) {
    image.alt = image.title = "Stored features";
    return [image];
  }
  image.alt = `Spectrogram, up to ${sample.sample_rate / 2} Hz`;
  image.title = `${sample.sample_rate} Hz, ${layout(sample.channels)}, ${sample.codec ?? ""}`;
  image.onclick = (event) => play(sample, event.offsetX / image.clientWidth);
  const isCut = sample.duration > summary.clip_seconds;
  return [
    make("div", "listen", playButton(sample), make("div", "spectrogram", image)),
    isCut ? make("div", "faint", `the first ${summary.clip_seconds} s`) : null,
  ];
}

function keyCell({ key, reasons = [] }) {
  const tag = (reason) => make("span", `reason ${reason === "error" ? "error" : "warning"}`, reason);
  return [make("bdi", "", key), make("div", "", ...reasons.map(tag))];
}

function textCell({ text, meta = [], speaker }) {
  const transcript = make("div", "transcript", text);
  transcript.dir = "auto";
  const others = meta.filter(([, value]) => value !== speaker);
  const pairs = others.map(([name, value]) => make("bdi", "", `${name}: ${value} `));
  return [transcript, make("div", "faint", ...pairs)];
}

const has = (name) => samples.some((sample) => sample[name] !== undefined);
const fixed = (name, digits) => (sample) => [sample[name] == null ? null : number(sample[name], digits)];
const COLUMNS = [
  { name: "key", title: "Key", cell: keyCell, shown: true },
  { name: "audio", title: has("duration") ? "Audio" : "Features", cell: audioCell, shown: has("duration") || has("frames"), unsorted: true },
  { name: "duration", title: "Seconds", cell: fixed("duration", 2) },
  { name: "frames", title: "Frames", cell: fixed("frames", 0), shown: has("frames") && !has("duration") },
  { name: "pace", title: "Chars/s", cell: fixed("pace", 1) },
  { name: "split", title: "Split" },
  { name: "speaker", title: "Speaker" },
  { name: "text", title: has("text") ? "Transcript" : "Metadata", cell: textCell, shown: has("text") || has("meta") },
].filter((column) => column.shown ?? has(column.name));

const collator = new Intl.Collator("en", { numeric: true });
const searchable = (text) => text.normalize("NFKC").toLowerCase();
const table = byId("samples");

function sortBy(name, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  samples.sort(({ [name]: a }, { [name]: b }) => {
    if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
    return sign * (typeof a === "number" ? a - b : collator.compare(a, b));
  });
  showRows();
}

function showRows() {
  const words = searchable(byId("search").value).split(/\s+/);
  const matching = samples.filter(
    (sample) =>
      (sample.reasons || !byId("only-odd").checked) && words.every((word) => sample.words.includes(word)),
  );
  table.tBodies[0].replaceChildren(...matching.map((sample) => sample.row));
  byId("count").textContent = `${number(matching.length)} of ${number(samples.length)} on this page`;
}

function showSamples() {
  for (const { name, title, unsorted } of COLUMNS) {
    const header = make("th", name, unsorted ? title : make("button", "", title));
    if (!unsorted) header.onclick = () => sortBy(name, header);
    table.tHead.rows[0].append(header);
  }
  for (const sample of samples) {
    const { key, text, split, reasons = [], meta = [] } = sample;
    sample.words = searchable([key, text, split, ...reasons, ...meta.flat()].join("\n"));
    const cells = COLUMNS.map(({ name, cell }) => make("td", name, ...(cell?.(sample) ?? [sample[name]])));
    sample.row = make("tr", "", ...cells);
    sample.views = [sample.row];
  }
  samples.sort((a, b) => !a.reasons - !b.reasons || (a.reasons ? 0 : collator.compare(a.key, b.key)));
  const odd = samples.filter((sample) => sample.reasons).length;
  const left = summary.chosen - samples.length;
  byId("choice").append(
    `${counted(odd, "outlier")} and ${number(samples.length - odd)} chosen with seed ${summary.seed}, `,
    `of ${counted(stats.samples, "sample")}. `,
    left ? `There was no room for ${number(left)} more. ` : "",
    has("mp3") ? "Clips are mono MP3 copies; spectrograms are of the originals. Click one to play from there." : "",
  );
  byId("search").oninput = byId("only-odd").onchange = showRows;
  player.onplay = player.onpause = follow;
  showRows();
}

showSamples(); // First, as the statistics play them too.
showStatistics();
showFindings();
