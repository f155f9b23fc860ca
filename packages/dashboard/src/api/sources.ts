import {
  DatabaseHealth,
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
}

/** The admin objects of one schema. */
export function dashboardSources(database: QueueDatabase): DashboardSources {
  return {
    admin: new QueueAdmin(database),
    insights: new QueueInsights(database),
    schedules: new ScheduleService(database),
    health: new DatabaseHealth(database),
  };
}
