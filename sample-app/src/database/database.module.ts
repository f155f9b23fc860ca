import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { DataSource, type DataSourceOptions } from 'typeorm';
import { config } from '../config.js';
import { CreateShop } from './create-shop.migration.js';
import { OutageFilter } from './outage.filter.js';

/** Pods start together, so they take turns at TypeORM's migrations. */
async function connectAndMigrate(options?: DataSourceOptions): Promise<DataSource> {
  const db = await new DataSource(options!).initialize();
  await db.transaction(async (manager) => {
    await manager.query("SELECT pg_advisory_xact_lock(hashtext('shop migrations'))");
    await db.runMigrations();
  });
  return db;
}

@Module({
  imports: [
    TypeOrmModule.forRootAsync({
      useFactory: () => ({
        type: 'postgres',
        url: config.DATABASE_URL,
        autoLoadEntities: true,
        installExtensions: false,
        migrations: [CreateShop],
      }),
      dataSourceFactory: connectAndMigrate,
    }),
  ],
  providers: [{ provide: APP_FILTER, useClass: OutageFilter }],
})
export class DatabaseModule {}
