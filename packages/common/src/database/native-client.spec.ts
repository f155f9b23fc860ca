import { scalarQuery } from './scalar-query.js';

/** Behaves as pg's native client does: one set of parsers, and no script if there are values. */
class NativeStandIn {
  static Query = class {
    constructor(
      readonly config,
      readonly callback,
    ) {}

    submit({ native }) {
      const { text, values } = this.config;
      if (values && text.includes(';')) return this.callback(new Error('multiple commands'));
      this.callback(null, { rows: [[native._types.getTypeParser()('{"a":1}')]] });
    }
  };

  native = { _types: { getTypeParser: () => JSON.parse } };
  waiting = [];

  query(query) {
    this.waiting.push(query);
  }
}

test("the native client gives us text, and the app's own queries keep their parsers", async () => {
  const client = new NativeStandIn();
  const appTypes = client.native._types;
  const script = scalarQuery(client, 'select 1; select 2', []);
  const failing = scalarQuery(client, 'select 1; select $1', [2]);
  for (const query of client.waiting) {
    expect(client.native._types).toBe(appTypes);
    query.submit(client);
  }
  expect(client.native._types).toBe(appTypes);
  await expect(failing).rejects.toThrow('multiple commands');
  expect(await script).toBe('{"a":1}');
});
