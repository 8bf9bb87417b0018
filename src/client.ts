export { type Client, type ClientOptions, createClient } from './client/client.js';
export { ClientError } from './client/errors.js';
export { ToolError } from './tool/errors.js';

export type { StartOptions } from './client/client.js';
export type { ListedTask, TaskFilter } from './client/connection.js';
export type { Answer, Question } from './client/questions.js';
export type { Task, TaskUpdate } from './client/task.js';
export type { Output as TaskOutput } from './task/output.js';
export type { Schedule, ScheduleDetail } from './task/schedule.js';
