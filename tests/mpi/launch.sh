# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# MPI inside the bed, so that nothing of its launcher's reaches this machine's own network. It is the
# system's Open MPI, or the Open MPI or MPICH that is installed under the prefix $SLUICE_TEST_MPI.
# The ranks inherit the environment, on every host.

# shellcheck source=tests/system/bed.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/bed.sh"
# shellcheck source=tests/support/ipv6_only.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/ipv6_only.sh"

agent=$(realpath "$(dirname "${BASH_SOURCE[0]}")/agent.sh")
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=/run
unset SLUICE_DEV
[[ -z ${SLUICE_TEST_MPI-} ]] || PATH=$SLUICE_TEST_MPI/bin:$PATH

case $(mpirun --version 2>&1) in
*HYDRA*) mpi=mpich ;;
*'(Open MPI) 4.'*) mpi=openmpi4 ;;
*) mpi=openmpi ;;
esac

# The lines of docs/mpi.md, which leave MPI no other transport.
if [[ $mpi == mpich ]]; then
	only_sluice=(-genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER sluice -genv MPIR_CVAR_NOLOCAL 1)
else
	fabric=(--mca mtl ofi --mca opal_common_ofi_provider_include sluice)
	only_sluice=("${fabric[@]}" --mca pml cm --mca btl self)
fi

# allow_windows fixed|dynamic: Open MPI 4 deadlocks on the second kind, unless it makes messages.
allow_windows() {
	if [[ $mpi:$1 == openmpi4:dynamic ]]; then
		only_sluice+=(--mca osc pt2pt)
	elif [[ $mpi != mpich ]]; then
		only_sluice=("${fabric[@]}" --mca pml ^ucx --mca btl 'self,ofi' --mca osc 'rdma,sm'
			--mca osc_rdma_acc_use_amo false)
	fi
}

# For a rank's shell.
# shellcheck disable=SC2016,SC2034
own_rank='${OMPI_COMM_WORLD_RANK-$PMI_RANK}'

# job_path JOB: of that program as it was built for this MPI.
job_path() {
	if [[ -n ${SLUICE_TEST_MPI-} ]]; then echo "$SLUICE_TEST_MPI/job"; else realpath "$1"; fi
}

# place_on_hosts SLOTS: of ranks on each of a and b.
place_on_hosts() {
	mount --bind hosts /etc/hosts
	mpirun=(ip netns exec a unshare --uts sh -c 'hostname a; exec "$@"' sh mpirun)
	if [[ $mpi == mpich ]]; then
		mpirun+=(-hosts "a:$1,b:$1" -launcher rsh -launcher-exec "$agent")
	else
		mpirun+=(--host "a:$1,b:$1" --mca plm_rsh_agent "$agent")
	fi
}

# place host|routed|ipv6 [SLOTS]: where ranks run. One host has only loopback; routed is SLOTS ranks,
# or one, on each of a and b, and so is ipv6, with no IPv4 between them. Also moves to a scratch
# folder.
place() {
	mount -t tmpfs bed /dev/shm
	if [[ $1 != host ]]; then
		bed_build 1
		# MPI looks its nodes up by name, and the bed has no name server.
		printf '%s\n' '127.0.0.1 localhost' "$(address_of a) a" "$(address_of b) b" >hosts
		if [[ $1 == ipv6 ]]; then
			ipv6_only
			printf '%s\n' '127.0.0.1 localhost' '2001:db8:a::2 a' '2001:db8:b::2 b' >hosts
		fi
		place_on_hosts "${2:-1}"
	else
		mount -t tmpfs -o mode=755 bed /run
		cd /run
		ip link set lo up
		mpirun=(mpirun)
		[[ $mpi == mpich ]] || mpirun+=(--oversubscribe)
	fi
}

# launch MPIRUN_ARGUMENT...
launch() {
	"${mpirun[@]}" --bind-to none "$@" </dev/null
}

# launch_on_sluice PROVIDER DEVICE MPIRUN_ARGUMENT...: DEVICE may be `default`.
launch_on_sluice() {
	[[ $2 == default ]] || local -x SLUICE_DEV=$2
	FI_PROVIDER_PATH=$(dirname "$1") launch "${only_sluice[@]}" "${@:3}"
}
