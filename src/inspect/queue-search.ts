export * from './topic/times.js';
