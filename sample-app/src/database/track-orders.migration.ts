import type { MigrationInterface, QueryRunner } from 'typeorm';

export class TrackOrders implements MigrationInterface {
  // The name under which existing databases have recorded it.
  readonly name = 'TrackOrdersAndImports1798761700000';

  async up(runner: QueryRunner): Promise<void> {
    await runner.query(`
      ALTER TABLE orders
        ADD reference text NOT NULL UNIQUE DEFAULT gen_random_uuid(),
        ADD shipping_cents integer NOT NULL DEFAULT 0;
      INSERT INTO flags VALUES ('carrier-strike', false) ON CONFLICT DO NOTHING;
    `);
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('ALTER TABLE orders DROP reference, DROP shipping_cents');
  }
}
