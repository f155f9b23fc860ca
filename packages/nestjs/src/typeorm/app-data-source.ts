import type { OptionalFactoryDependency } from '@nestjs/common';
import { DataSource } from 'typeorm';

/** Injects the app's default `DataSource` into a factory, if the app has one. */
export const APP_DATA_SOURCE: OptionalFactoryDependency = { token: DataSource, optional: true };
