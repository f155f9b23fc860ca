import { type DynamicModule, Module, type ModuleMetadata, type Type } from '@nestjs/common';

/** The token of the app's default `DataSource`, which is undefined if the app has none. */
export const APP_DATA_SOURCE = Symbol('the default DataSource');

@Module({})
class PgQueueDataSourceModule {}

let loading: Promise<{ DataSource: Type } | undefined> | undefined;

/** Provides `APP_DATA_SOURCE`. Nest knows a `DataSource` by its class, which an app without TypeORM lacks. */
export async function appDataSourceModule(
  imports?: ModuleMetadata['imports'],
): Promise<DynamicModule> {
  // Only once, since Jest refuses an import while one of several concurrent tests has just ended.
  const typeOrm = await (loading ??= import('typeorm').catch(() => undefined));
  const provider = {
    provide: APP_DATA_SOURCE,
    useFactory: (dataSource?: unknown): unknown => dataSource,
    inject: typeOrm ? [{ token: typeOrm.DataSource, optional: true }] : [],
  };
  return { module: PgQueueDataSourceModule, imports, providers: [provider], exports: [provider] };
}
