import {
  DatabaseHealth,
  engineSettings,
  JobSelections,
  MessageSender,
  QueueAdmin,
  type QueueDatabase,
  QueueInsights,
  ScheduleService,
} from '@pg-queue/queue';

/** The admin objects through which the dashboard reaches the database. */
export interface DashboardSources {
  admin: QueueAdmin;
  insights: QueueInsights;
  schedules: ScheduleService;
  health: DatabaseHealth;
  /** The database cannot search what a codec has encoded. */
  hasCodec: boolean;
  selections: JobSelections;
  messages: MessageSender;
  maxPayloadBytes: number;
}

/** The admin objects of one schema. `maxPayloadBytes` limits what a viewer types. */
export function dashboardSources(
  database: QueueDatabase,
  maxPayloadBytes = engineSettings({}).maxPayloadBytes,
): DashboardSources {
  return {
    admin: new QueueAdmin(database, { settings: { maxPayloadBytes } }),
    insights: new QueueInsights(database),
    schedules: new ScheduleService(database),
    health: new DatabaseHealth(database),
    hasCodec: database.values.hasCodec,
    selections: new JobSelections(database, maxPayloadBytes),
    messages: new MessageSender(database, maxPayloadBytes),
    maxPayloadBytes,
  };
}
