// Code that is written for one package accepts the other's objects.
import * as petrel from 'petrel'
import { createTestCluster } from 'petrel/testing'
import * as slim from 'petrel-client'

export const fromPetrel: Promise<slim.Client> = petrel.connect()
export const fromClient: Promise<petrel.Client> = slim.connect()
export const fromKit: Promise<slim.Client> = createTestCluster().then((cluster) => cluster.connect())
// @ts-expect-error This shows that the types are not `any`.
export const wrong: Promise<slim.Grant> = petrel.connect()
