import { PgQueueError, type PgQueueErrorCode } from '../error.js';
import type { Executor } from './executor.js';

/** Tries each character beyond ASCII, and gives those that the database's encoding has. */
const LIST_CHARACTERS = `
set local statement_timeout = '10s';
do $$
declare
  c_is_single_byte constant boolean :=
    pg_encoding_max_length(pg_char_to_encoding(getdatabaseencoding())) = 1;
  v_held text[] := '{}';
  v_character text;
begin
  for v_code in 128 .. case when c_is_single_byte then 255 else 65535 end loop
    begin
      v_character := case
        when c_is_single_byte then chr(v_code)
        else unistr(chr(92) || lpad(to_hex(v_code), 4, '0'))
      end;
      v_held := v_held || encode(convert_to(v_character, 'UTF8'), 'hex');
    exception when others then
      null;
    end;
  end loop;
  perform set_config('pg_queue.characters', array_to_string(v_held, ''), true);
end $$;
select current_setting('pg_queue.characters')`;

const hex = (code: number): string => code.toString(16).padStart(4, '0');

/** JSON escapes UTF-16 units, so an emoji takes two. */
const escaped = (character: string, prefix: string): string =>
  character
    .split('')
    .map((unit) => prefix + hex(unit.charCodeAt(0)))
    .join('');

/**
 * The characters that a database can hold. Postgres refuses a statement with any other, which would
 * abort a caller's transaction. In a UTF8 database, every method returns at once.
 */
export class Charset {
  private encoding = 'UTF8';
  /** Matches a character that the encoding lacks. */
  private missing?: RegExp;

  async learn(server: Executor): Promise<void> {
    this.encoding = (await server.query('show server_encoding')) as string;
    // SQL_ASCII stores whatever bytes it is given.
    if (this.encoding === 'UTF8' || this.encoding === 'SQL_ASCII') return;
    const held = Buffer.from((await server.query(LIST_CHARACTERS)) ?? '', 'hex').toString();
    this.missing = new RegExp(`[^\\0-\\x7f${held}]`, 'gu');
  }

  /** The same JSON, with escapes for what is missing. A `json` value keeps those; `jsonb` cannot. */
  escape(json: string): string {
    return this.missing ? json.replace(this.missing, (one) => escaped(one, '\\u')) : json;
  }

  /**
   * JSON that `jsonb` accepts, since its strings spell out the escapes. A string that is itself
   * JSON keeps its meaning, and any other stays readable.
   */
  escapeInStrings(json: string): string {
    return this.missing ? json.replace(this.missing, (one) => escaped(one, '\\\\u')) : json;
  }

  /** Refuses text, or an object with text in it, that the database cannot hold. */
  check(value: unknown, name: string, code: PgQueueErrorCode = 'INVALID_OPTION'): void {
    if (!this.missing) return;
    if (typeof value === 'object' && value !== null) {
      for (const [key, item] of Object.entries(value)) {
        this.check(key, `A key of ${name}`, code);
        this.check(item, `${name}.${key.slice(0, 60)}`, code);
      }
    }
    const problem = this.problemWith(value);
    if (problem) throw new PgQueueError(code, `${name} has ${problem}.`);
  }

  /** Names the first missing character, if `value` is text that has one. */
  problemWith(value: unknown): string | undefined {
    if (!this.missing || typeof value !== 'string') return undefined;
    const at = value.search(this.missing);
    if (at < 0) return undefined;
    const character = `U+${hex(value.codePointAt(at) as number).toUpperCase()}`;
    return `the character ${character}, which this ${this.encoding} database cannot hold`;
  }
}
