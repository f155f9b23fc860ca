import { BadRequestException } from '@nestjs/common';
import { CsvError, parse } from 'csv-parse/sync';
import { DeliveryRow } from './delivery-row.js';

const COLUMNS = DeliveryRow.keyof().options;
const MAX_ROWS = 50_000;
/** Leaves room for a title, the header and empty lines. */
const MAX_LINES = MAX_ROWS + 5000;
const MAX_PROBLEMS = 10;
const TOO_LONG = `The file has over ${MAX_ROWS} rows. Split it.`;

/** Reads a supplier's delivery note as a spreadsheet exports it, or says what is wrong with it. */
export function readDelivery(file: Uint8Array): DeliveryRow[] {
  const table = readTable(decode(file));
  // A title may stand above the header.
  const headerAt = table.findIndex((cells) => cells.some((cell) => /^sku$/i.test(cell)));
  const header = table[headerAt]?.map((cell) => cell.toLowerCase()) ?? [];
  for (const column of COLUMNS) {
    if (header.filter((name) => name === column).length === 1) continue;
    refuse(`The header needs exactly one "${column}" column. Expected: ${COLUMNS.join(', ')}.`);
  }

  const rows = new Map<string, DeliveryRow>();
  const problems: string[] = [];
  for (const [index, cells] of table.entries()) {
    if (index <= headerAt || cells.every((cell) => cell === '')) continue;
    const row = readRow(header, cells);
    if (typeof row === 'string') problems.push(`Row ${index + 1}: ${row}.`);
    else if (rows.has(row.sku)) problems.push(`Row ${index + 1}: sku "${row.sku}" is repeated.`);
    else rows.set(row.sku, row);
    if (rows.size > MAX_ROWS) refuse(TOO_LONG);
    if (problems.length === MAX_PROBLEMS) break;
  }
  if (problems.length > 0) refuse(...problems);
  if (rows.size === 0) refuse('The file has no rows below its header.');
  return [...rows.values()];
}

/** The row, or what is wrong with it. */
function readRow(header: string[], cells: string[]): DeliveryRow | string {
  if (cells.length > header.length && cells.slice(header.length).some(Boolean)) {
    return 'it has more cells than the header; put quotes around a value with a separator in it';
  }
  const values = Object.fromEntries(COLUMNS.map((c) => [c, cells[header.indexOf(c)] ?? '']));
  const result = DeliveryRow.safeParse(values);
  if (result.success) return result.data;
  const { path, message } = result.error.issues[0]!;
  const column = String(path[0]);
  return `${column} ${JSON.stringify(values[column]?.slice(0, 40))} ${message}`;
}

function decode(file: Uint8Array): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(file);
  } catch {
    refuse('The file is not UTF-8 text. Save it as "CSV UTF-8".');
  }
}

function readTable(text: string): string[][] {
  // Spreadsheets separate by comma, semicolon or tab; the one beside "sku" is this file's.
  const beside = /(?:^|([,;\t])) ?"?sku ?"? ?(?:([,;\t])|$)/im.exec(text);
  const delimiter = beside?.[2] ?? beside?.[1] ?? ',';
  // A quote that is closed only in a later row makes one cell of all that lies between.
  const holdsRows = (cell: string): boolean =>
    /[\r\n]/.test(cell) && cell.split(delimiter).length >= COLUMNS.length;
  try {
    const table = parse(text, {
      delimiter,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_column_count: true,
      relax_quotes: true,
      trim: true,
      to: MAX_LINES + 1,
    });
    if (table.length > MAX_LINES) refuse(TOO_LONG);
    const strayAt = table.findIndex((cells) => cells.some(holdsRows));
    if (strayAt >= 0) {
      refuse(
        `Row ${strayAt + 1}: a quoted value runs on into the next rows; remove the stray quote or the line break.`,
      );
    }
    return table.map((cells) => cells.map((cell) => cell.normalize().replace(/\s+/g, ' ').trim()));
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    refuse(`Row ${Number(error.records) + 1}: it is not valid CSV; look for a stray quote.`);
  }
}

function refuse(...problems: string[]): never {
  throw new BadRequestException(problems);
}
